# Packages in Snowflake. Its warehouse runtime allows only some versions of Streamlit.
name: sinkd-dashboard
channels:
  - snowflake
dependencies:
  - python=3.11
  - streamlit=1.52.2
  - snowflake-snowpark-python

-- Replaces the whole list. If the policy is attached, an address left out is shut out at once.
-- If you run this by hand, put your own addresses in the list first.
ALTER NETWORK RULE SC_DB.SC_SCHEMA.ELASTIC_RAMP_INGRESS SET VALUE_LIST = ('192.0.2.1');

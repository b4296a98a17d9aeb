-- Replaces the whole list. If the policy is attached, an address left out is shut out at once.
ALTER NETWORK RULE SC_DB.SC_SCHEMA.ELASTIC_RAMP_INGRESS SET VALUE_LIST = ('192.0.2.1');

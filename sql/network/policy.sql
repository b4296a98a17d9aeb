-- The addresses that may connect: the cluster's NAT gateways, and the operator.
-- If you run this by hand, put your own in the list first.
-- A rule or policy that exists is left as it is, and neither does anything until it is attached.
CREATE NETWORK RULE IF NOT EXISTS SC_DB.SC_SCHEMA.ELASTIC_RAMP_INGRESS
    TYPE = IPV4
    VALUE_LIST = ('192.0.2.1')
    MODE = INGRESS;

CREATE NETWORK POLICY IF NOT EXISTS ELASTIC_RAMP_POLICY
    ALLOWED_NETWORK_RULE_LIST = ('SC_DB.SC_SCHEMA.ELASTIC_RAMP_INGRESS');

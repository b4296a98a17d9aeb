-- For this user, takes the place of both the user's policy and the account's.
ALTER USER SINKD SET NETWORK_POLICY = ELASTIC_RAMP_POLICY;

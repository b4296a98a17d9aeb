-- Replaces the account's policy, and so shuts out everyone else who has no policy of their own.
-- Note the present one first: SHOW PARAMETERS LIKE 'network_policy' IN ACCOUNT
ALTER ACCOUNT SET NETWORK_POLICY = ELASTIC_RAMP_POLICY;

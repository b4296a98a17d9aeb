//! AWS: credentials, Secrets Manager and MSK tokens.

//! Predicts how a pipeline will behave, and how big it has to be.

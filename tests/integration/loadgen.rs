//! `loadgen`

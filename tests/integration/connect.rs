//! `connect`

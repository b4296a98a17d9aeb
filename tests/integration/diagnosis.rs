//! `diagnosis`

//! `setup`

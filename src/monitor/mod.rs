//! `monitor`

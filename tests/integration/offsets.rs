//! `offsets`

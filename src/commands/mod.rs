pub(crate) mod emulator;

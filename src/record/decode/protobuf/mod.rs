use super::Compiled;
use crate::config::Types;
use crate::registry::Schema;

pub(super) fn compile(_: &Schema, _: Types) -> Result<Box<dyn Compiled>, String> {
    unimplemented!()
}

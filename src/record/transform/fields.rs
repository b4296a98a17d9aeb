//! The transforms that move values and change none: ReplaceField, ExtractField, HoistField and
//! ValueToKey.

use super::object::{ObjectWriter, Typed};
use super::shapes::{COLLISION, Memo, field};
use super::{Effect, Step};
use crate::config::transform::{FieldPath, Replace};

/// `taken` is working memory.
pub(super) fn replace(
    replace: &Replace,
    input: Typed,
    memo: &mut Memo,
    taken: &mut Vec<usize>,
    out: &mut Vec<u8>,
) -> Step {
    if input.is_null() {
        return Ok(Effect::Unchanged);
    }
    let mut object = ObjectWriter::open(out);
    // Only a name that something is renamed to can come up twice.
    taken.clear();
    for member in input.members()?.filter(|member| replace.keeps(&member.name)) {
        let renamed = replace.renames.get(&*member.name);
        let name = renamed.map_or(&*member.name, String::as_str);
        if let Some(index) = replace.renames.values().position(|new| new == name) {
            if taken.contains(&index) {
                return Err(COLLISION.into());
            }
            taken.push(index);
        }
        match renamed {
            Some(name) => object.put(name, member.value.json),
            None => object.copy(&member),
        }
    }
    object.close();
    let shape = memo.edited(input.shape, |fields| {
        let kept = fields.iter().filter(|old| replace.keeps(&old.name));
        Ok(kept
            .map(|old| field(replace.renames.get(&old.name).unwrap_or(&old.name), &old.shape))
            .collect())
    });
    shape.map(Effect::Wrote)
}

pub(super) fn extract(path: &FieldPath, input: Typed, out: &mut Vec<u8>) -> Step {
    let found = follow(path, input)?;
    out.extend_from_slice(found.json.as_bytes());
    Ok(Effect::Wrote(found.shape.clone()))
}

pub(super) fn hoist(name: &str, input: Typed, memo: &mut Memo, out: &mut Vec<u8>) -> Step {
    let mut object = ObjectWriter::open(out);
    object.put(name, input.json);
    object.close();
    memo.shape(input.shape, || Ok(vec![field(name, input.shape)])).map(Effect::Wrote)
}

/// An object of just these fields, each named as its path is written.
pub(super) fn pick(paths: &[FieldPath], input: Typed, memo: &mut Memo, out: &mut Vec<u8>) -> Step {
    input.members()?;
    let mut object = ObjectWriter::open(out);
    for path in paths {
        object.put(&path.written, follow(path, input)?.json);
    }
    object.close();
    let picked = |path: &FieldPath| Ok(field(&path.written, follow(path, input)?.shape));
    memo.edited(input.shape, |_| paths.iter().map(picked).collect()).map(Effect::Wrote)
}

/// Without a schema, a missing field is null.
fn follow<'a>(path: &FieldPath, input: Typed<'a>) -> Result<Typed<'a>, String> {
    let mut found = input;
    for step in &path.steps {
        if !found.is_null() {
            found.members()?;
        }
        found = match found.field(step) {
            Some(inner) => inner,
            None if found.has_fixed_fields() => {
                return Err(format!("names the field {}, which the schema lacks", path.written));
            }
            None => Typed::NULL,
        };
    }
    Ok(found)
}

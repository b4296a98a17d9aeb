//! JSON Schema. The body is JSON already and is not validated: the schema gives the columns'
//! types, and says which values are Connect's logical types. `docs/reference/protobuf.md` has the mapping.

mod documents;
mod facts;
mod graph;
mod rewrite;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use sinkd_config::Types;
use sinkd_registry::Schema;

use super::{Compiled, Output, Plan, without_padding};
use crate::Shape;
use crate::json::Kind;
use documents::Documents;
use graph::Graph;

pub(super) fn compile(schema: &Schema, types: Types) -> Result<Box<dyn Compiled>, String> {
    let graph = Graph::new(&Documents::parse(schema)?, types);
    Ok(Box::new(Arc::new(Root { shape: graph.shape(), graph, types })))
}

struct Root {
    graph: Graph,
    shape: Shape,
    types: Types,
}

impl Plan for Root {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn decode(&self, body: &[u8], output: &mut Output) -> Result<(), String> {
        let body = without_padding(body);
        let document = output.scanner.scan(body, false)?;
        if self.graph.nodes[0].rewrites && document.kind != Kind::Null {
            rewrite::copy(body, &self.graph, self.types, output)?;
        } else {
            document.write(output.json);
        }
        output.check_length()
    }
}

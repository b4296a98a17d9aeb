//! Channel names. Users' positions are stored under them, so they can never change.

use crate::destination::Source;

/// The Snowflake Kafka Connector v4's name for a partition's channel.
pub(super) fn channel(pipeline: &str, source: &Source) -> String {
    name(pipeline, &source.topic, &source.partition.to_string(), source.route.generation)
}

/// The channel whose token says which log a topic's channels were filled from.
pub(super) fn marker(pipeline: &str, source: &Source) -> String {
    name(pipeline, &source.topic, "ID", source.route.generation)
}

fn name(pipeline: &str, topic: &str, last: &str, generation: u32) -> String {
    let suffix = if generation == 0 { String::new() } else { format!("_G{generation}") };
    format!("{}_{topic}_{last}{suffix}", prefix(pipeline))
}

/// The connector's sanitising: a name that is no identifier is made one, and gets Java's hash.
fn prefix(pipeline: &str) -> String {
    let starts_well = |text: &str| text.starts_with(|c: char| c == '_' || c.is_ascii_alphabetic());
    let legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$';
    if pipeline.len() > 1 && starts_well(pipeline) && pipeline.chars().all(legal) {
        return pipeline.to_ascii_uppercase();
    }
    let hash = pipeline
        .encode_utf16()
        .fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    let bare = pipeline.replace(".*", "");
    let lead = if starts_well(&bare) { "" } else { "_" };
    let units = bare
        .encode_utf16()
        .map(|unit| char::from_u32(unit.into()).filter(|&c| legal(c)).unwrap_or('_'));
    format!("{lead}{}_{}", units.collect::<String>(), hash.wrapping_abs()).to_ascii_uppercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_the_connectors_and_frozen() {
        for (pipeline, topic, last, generation, expected) in [
            ("orders_sink", "orders", "0", 0, "ORDERS_SINK_orders_0"),
            ("snowflake-sink", "shop.orders", "11", 0, "SNOWFLAKE_SINK_1996731346_shop.orders_11"),
            ("Prod.Sink-EU", "Ride-Events", "3", 0, "PROD_SINK_EU_376848019_Ride-Events_3"),
            ("7up", "t", "120", 0, "_7UP_56594_t_120"),
            ("s", "fleet-telemetry-eu", "1", 0, "S_115_fleet-telemetry-eu_1"),
            ("café sink", "menu", "2", 0, "CAF__SINK_1444315442_menu_2"),
            ("edge.1-EVEGDZV", "t", "0", 0, "EDGE_1_EVEGDZV_-2147483648_t_0"),
            ("sales", "orders", "4", 2, "SALES_orders_4_G2"),
            ("sales", "orders", "ID", 0, "SALES_orders_ID"),
        ] {
            assert_eq!(name(pipeline, topic, last, generation), expected);
        }
    }
}

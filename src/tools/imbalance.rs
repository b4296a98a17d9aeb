//! Says when one pod has far more than its share of the traffic, and what would even it out.
//!
//! Every assignor counts partitions, and none knows how busy they are.

use sinkd_util::words::{many, percent};

/// A pod with this many times the average traffic is worth naming.
const UNEVEN: f64 = 1.3;

pub(crate) struct Pod<'a> {
    pub name: String,
    /// Each partition's topic, number and traffic, in any unit.
    pub partitions: Vec<(&'a str, i32, f64)>,
}

impl Pod<'_> {
    fn traffic(&self) -> f64 {
        self.partitions.iter().map(|it| it.2).sum()
    }
}

/// `better_assignor` is one that is predicted to spread this traffic more evenly.
pub(crate) fn describe(pods: &[Pod], better_assignor: Option<&str>) -> Option<String> {
    let total: f64 = pods.iter().map(Pod::traffic).sum();
    let average = total / pods.len() as f64;
    let busiest = pods.iter().max_by(|a, b| a.traffic().total_cmp(&b.traffic()));
    let busiest = busiest.filter(|pod| pod.traffic() > UNEVEN * average)?;
    let mut partitions = busiest.partitions.clone();
    partitions.sort_by(|a, b| b.2.total_cmp(&a.2));
    let named = partitions.iter().take(3).filter(|it| it.2 > 0.0);
    let named = named.map(|(topic, number, traffic)| {
        format!("{topic} partition {number} ({})", percent(traffic / total))
    });
    let all: usize = pods.iter().map(|pod| pod.partitions.len()).sum();
    let remedy = if partitions[0].2 * UNEVEN > busiest.traffic() {
        "No assignor can split a partition, so spread the producers' keys more evenly.".into()
    } else if let Some(assignor) = better_assignor {
        format!(
            "Stop every copy of sinkd and set kafka.assignor = \"{assignor}\", which spreads them better."
        )
    } else if partitions.len() as f64 > UNEVEN * all.div_ceil(pods.len()) as f64 {
        format!(
            "It has {} of the {}. Give every pod the same kafka.tasks, and an assignor other than range.",
            partitions.len(),
            many(all, "partition")
        )
    } else if partitions.iter().take(3).any(|it| it.2 > 0.0 && it.0 != partitions[0].0) {
        format!(
            "Assignors count partitions and not their traffic, so move topic {} to a pipeline of its own.",
            partitions[0].0
        )
    } else {
        "Assignors count partitions and not their traffic. Spread the producers' keys more evenly, \
         or give the pods more cores, as one task can use them all."
            .into()
    };
    Some(format!(
        "The load is uneven: {} has {} of the traffic, where an even share is {}. Its busiest are {}. {remedy}",
        busiest.name,
        percent(busiest.traffic() / total),
        percent(average / total),
        Vec::from_iter(named).join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(pods: &[&[(&'static str, f64)]]) -> String {
        let pods = pods.iter().enumerate().map(|(index, partitions)| Pod {
            name: format!("pod {index}"),
            partitions: partitions
                .iter()
                .zip(0..)
                .map(|(it, number)| (it.0, number, it.1))
                .collect(),
        });
        describe(&Vec::from_iter(pods), None).unwrap_or_default()
    }

    #[test]
    fn the_remedy_depends_on_why_the_load_is_uneven() {
        let quiet = [("a", 1.0), ("a", 1.0)];
        for (busy, remedy) in [
            (&[("a", 17.0), ("a", 1.0)][..], "No assignor can split"),
            (&[("a", 8.0), ("b", 10.0)], "move topic b"),
            (&[("a", 9.0), ("a", 9.0)], "give the pods more cores"),
            (&[("a", 2.0); 9], "It has 9 of the 11 partitions"),
        ] {
            let text = described(&[&quiet, busy]);
            assert!(text.contains("pod 1 has 90%") && text.contains(remedy), "{text}");
        }
    }

    #[test]
    fn even_load_no_load_and_a_single_pod_are_not_named() {
        assert_eq!(described(&[&[("a", 6.0)], &[("a", 4.0)]]), "");
        assert_eq!(described(&[&[("a", 0.0)], &[]]), "");
        assert_eq!(described(&[&[("a", 9.0), ("a", 1.0)]]), "");
        assert_eq!(described(&[]), "");
    }
}

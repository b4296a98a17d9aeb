//! Why tasks have no partitions, and what to change.

use crate::config::Assignor;

/// `owned` has the number of partitions of each task here, and `topics` that of each topic.
pub(crate) fn idle_tasks_advice(
    assignor: Assignor,
    owned: &[usize],
    topics: &[usize],
) -> Option<String> {
    let idle = owned.iter().filter(|&&count| count == 0).count();
    let (total, widest) = (topics.iter().sum::<usize>(), *topics.iter().max()?);
    if idle == 0 {
        return None;
    }
    let finding = format!("{idle} of {} tasks are idle", owned.len());
    Some(if assignor == Assignor::Range && total > widest {
        format!(
            "{finding}: the range assignor shares out each topic alone, so only {widest} tasks in the \
             whole group get any of the {total} partitions. Stop every copy of sinkd and set \
             kafka.assignor = \"cooperative\" (or roundrobin, sticky or uniform)"
        )
    } else {
        format!(
            "{finding}: the group has more tasks than its {total} partitions. Lower kafka.tasks, run fewer copies, or add partitions"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_assignor_is_blamed_only_when_another_would_help() {
        let advice = |assignor, owned: &[usize], topics: &[usize]| {
            idle_tasks_advice(assignor, owned, topics).unwrap_or_default()
        };
        assert!(
            advice(Assignor::Range, &[6, 6, 0, 0, 0, 0], &[2; 6])
                .contains("4 of 6 tasks are idle: the range assignor")
        );
        assert!(
            advice(Assignor::Range, &[1, 1, 0], &[2]).contains("more tasks than its 2 partitions")
        );
        assert_eq!(advice(Assignor::Cooperative, &[2; 6], &[2; 6]), "");
    }
}

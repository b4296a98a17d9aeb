//! Ways in which other sinks' merges have gone wrong, and sinkd's own limits. Each runs on both engines.

use serde_json::{Value, json};

use super::engine::{Engine, Event, Mirror, Place, UNCHANGED, event};

fn row(op: &str, id: i64, n: i64) -> Event {
    event(op, json!({"id": id, "n": n}), n)
}

fn delete(id: i64, lsn: i64) -> Event {
    event("d", json!({"id": id}), lsn)
}

fn large(op: &str, id: i64, n: i64, big: &str) -> Event {
    event(op, json!({"id": id, "n": n, "big": big}), n)
}

fn with_source(mut event: Event, source: Value) -> Event {
    event.value["source"] = source;
    event
}

/// After the key's column has been renamed from `id` to `no`.
fn renamed(op: &str, no: i64, n: i64) -> Event {
    Event { key: json!({"no": no}), ..event(op, json!({"no": no, "n": n}), n) }
}

/// After `region` has been added to the key.
fn wider(region: Option<&str>, event: Event) -> Event {
    Event { key: json!({"id": event.key["id"], "region": region}), ..event }
}

/// Each event is a millisecond after the one before. They are merged last first.
fn backwards(it: &mut Mirror, events: impl IntoIterator<Item = Event>) {
    let placed = events.into_iter().zip(0..).map(|(event, index)| (event, at(0, index, index)));
    one_by_one(it, &Vec::from_iter(Vec::from_iter(placed).into_iter().rev()));
}

fn at(partition: i32, offset: i64, time: i64) -> Place {
    Place { partition, offset, time, ..Place::default() }
}

/// Merges each event on its own, in the order given.
fn one_by_one(it: &mut Mirror, events: &[(Event, Place)]) {
    for (event, place) in events {
        it.merge_rows(&[it.encode(event, *place)]);
    }
}

macro_rules! cases {
    ($(fn $name:ident($it:ident) $body:block)+) => {
        $(#[test] fn $name() {
            let engine = Engine::emulator();
            let $it = &mut Mirror::new(&engine);
            $body
        })+

        #[test]
        #[ignore = "needs PostgreSQL"]
        fn all_on_postgres() {
            $({
                println!(stringify!($name));
                let $it = &mut Mirror::new(&Engine::Postgres);
                $body
            })+
        }
    };
}

cases! {
    fn an_insert_and_an_update_in_one_merge_give_one_row_and_an_unmatched_update_inserts(it) {
        it.apply(&[row("c", 1, 1), row("u", 1, 2), row("u", 2, 3)]);
        assert_eq!(it.rows("id n"), json!([[1, 2], [2, 3]]));
    }

    fn a_delete_with_the_timestamp_of_its_insert_wins(it) {
        assert_eq!(it.apply(&[row("c", 1, 1), delete(1, 1)]).rows("id n"), json!([]));
    }

    fn of_two_updates_at_one_position_the_later_offset_wins(it) {
        let mut rows = it.in_order(&[9, 2].map(|n| event("u", json!({"id": 1, "n": n}), 5)));
        rows.reverse();
        assert_eq!(it.merge_rows(&rows).rows("id n"), json!([[1, 2]]));
    }

    fn falling_positions_drop_nothing(it) {
        it.apply(&[row("c", 1, 9)]).apply(&[row("c", 2, 5), row("u", 1, 3)]);
        assert_eq!(it.rows("id n"), json!([[1, 3], [2, 5]]));
    }

    fn a_change_wins_over_the_snapshot_before_it_whatever_their_timestamps(it) {
        one_by_one(it, &[(row("r", 1, 1), at(0, 0, 900)), (row("u", 1, 2), at(0, 1, 100))]);
        assert_eq!(it.rows("id n"), json!([[1, 2]]));
    }

    fn a_snapshot_or_an_insert_of_a_key_that_exists_leaves_one_row(it) {
        it.apply(&[row("c", 1, 1)]).apply(&[row("r", 1, 2)]).apply(&[row("c", 1, 3)]);
        assert_eq!(it.rows("id n"), json!([[1, 3]]));
    }

    fn an_unchanged_value_stays_while_the_others_change(it) {
        it.apply(&[large("c", 1, 1, "a")]).apply(&[large("u", 1, 2, UNCHANGED)]);
        assert_eq!(it.rows("id n big"), json!([[1, 2, "a"]]));
    }

    fn an_unchanged_value_comes_from_an_insert_in_the_same_merge(it) {
        it.apply(&[large("c", 1, 1, "a"), large("u", 1, 2, UNCHANGED)]);
        assert_eq!(it.rows("id n big"), json!([[1, 2, "a"]]));
    }

    fn rows_of_one_merge_may_leave_out_different_columns(it) {
        let both = |op, id, a, b| event(op, json!({"id": id, "a": a, "b": b}), 1);
        it.apply(&[both("c", 1, "a1", "b1"), both("c", 2, "a2", "b2")]);
        it.apply(&[both("u", 1, UNCHANGED, "x"), both("u", 2, "y", UNCHANGED)]);
        assert_eq!(it.rows("id a b"), json!([[1, "a1", "x"], [2, "y", "b2"]]));
    }

    fn a_delete_or_a_tombstone_is_matched_by_its_key_alone(it) {
        it.apply(&[row("c", 1, 1), row("c", 2, 2), row("c", 3, 3)]);
        assert_eq!(it.apply(&[delete(1, 4), delete(2, 5).tombstone()]).rows("id n"), json!([[3, 3]]));
    }

    fn a_row_made_and_deleted_in_one_merge_is_marked_with_its_last_values(it) {
        it.apply(&[large("c", 1, 1, "a"), large("u", 1, 2, UNCHANGED), delete(1, 3), delete(1, 3).tombstone()]);
        assert_eq!(it.marked("id n big"), json!([[1, 2, "a", 1]]));
    }

    fn a_key_that_is_inserted_again_is_live(it) {
        it.apply(&[row("c", 1, 1), delete(1, 2)]).apply(&[row("c", 1, 3)]);
        assert_eq!(it.marked("id n"), json!([[1, 3, 0]]));
    }

    fn a_key_with_a_null_part_has_one_row(it) {
        let keyed = |n, region| Event { key: json!({"id": 1, "region": region}), ..row("u", 1, n) };
        it.apply(&[keyed(1, None)]).apply(&[keyed(2, None), keyed(3, Some("null"))]);
        assert_eq!((it.rows("id n"), it.key_change()), (json!([[1, 2], [1, 3]]), json!([])));
    }

    fn a_key_that_moves_to_an_added_partition_takes_its_low_offset(it) {
        let (old, new) = ((row("c", 1, 1), at(0, 500, 10)), (row("u", 1, 2), at(3, 0, 20)));
        one_by_one(it, &[old.clone(), new, old]);
        assert_eq!(it.rows("id n"), json!([[1, 2]]));
    }

    fn changes_apply_after_a_failover_has_lowered_the_binlog_position(it) {
        let binlog = |event, file: &str| with_source(event, json!({"file": file, "pos": 4, "row": 0}));
        let truncate = binlog(event("t", Value::Null, 0), "a.000800");
        one_by_one(it, &[(truncate, at(0, 0, 0)), (binlog(row("c", 1, 1), "a.000900"), at(0, 1, 10))]);
        one_by_one(it, &[(binlog(row("u", 1, 2), "b.000001"), at(0, 2, 100_000))]);
        assert_eq!(it.rows("id n"), json!([[1, 2]]));
        one_by_one(it, &[(binlog(event("t", Value::Null, 0), "c.000000"), at(0, 3, 200_000))]);
        assert_eq!(it.rows("id n"), json!([]));
    }

    fn a_change_that_comes_late_does_not_bring_a_deleted_row_back(it) {
        one_by_one(it, &[(delete(1, 2), at(0, 1, 0)), (row("c", 1, 1), at(0, 0, 0))]);
        assert_eq!((it.rows("id n"), it.marked("id n")), (json!([]), json!([[1, 1, 1]])));
    }

    fn a_truncate_clears_every_partition_by_position_and_late_rows_too(it) {
        let (before, after) = ((row("c", 1, 1), at(0, 0, 30)), (row("c", 2, 6), at(1, 0, 10)));
        one_by_one(it, &[before, after, (event("t", Value::Null, 5), at(2, 0, 20)), (row("c", 3, 4), at(3, 0, 40))]);
        assert_eq!(it.marked("id n"), json!([[1, 1, 1], [2, 6, 0], [3, 4, 1]]));
    }

    fn a_truncate_clears_only_its_own_tables_rows_in_a_shared_topic(it) {
        let truncate = |table, lsn| event("t", Value::Null, lsn).of_table(table);
        it.apply(&[row("c", 1, 1).of_table("a"), row("c", 2, 2).of_table("b"), row("c", 3, 3).of_table("c")]);
        assert_eq!(it.apply(&[truncate("a", 4)]).rows("id n"), json!([[2, 2], [3, 3]]));
        // One statement truncates two tables, at one position.
        it.apply(&[row("c", 4, 5).of_table("a"), truncate("b", 6), truncate("c", 6)]);
        assert_eq!(it.marked("id n"), json!([[1, 1, 1], [2, 2, 1], [3, 3, 1], [4, 5, 0]]));
    }

    fn a_row_that_a_snapshot_sent_for_a_partition_and_its_parent_goes_with_a_truncate_of_either(it) {
        let read = |id, table| event("r", json!({"id": id, "n": 1}), 1).of_table(table);
        let truncate = |table, lsn| event("t", Value::Null, lsn).of_table(table);
        // The parent is `m`. Its copy comes first or last, and in the same merge or a later one.
        it.apply(&[read(1, "a"), read(1, "m"), read(2, "m"), read(2, "z"), read(3, "z"), read(4, "m"), read(5, "a"), read(5, "m")]);
        it.apply(&[read(3, "m"), read(4, "a"), row("c", 5, 2).of_table("z")]);
        assert_eq!(it.apply(&[truncate("a", 3)]).rows("id n"), json!([[2, 1], [3, 1], [5, 2]]));
        assert_eq!(it.apply(&[read(1, "m"), truncate("z", 4)]).rows("id n"), json!([]));
        it.apply(&[6, 7].map(|id| [("m", 5), ("z", 5)].map(|(table, n)| row("r", id, n).of_table(table))).concat());
        assert_eq!(it.apply(&[truncate("m", 6), row("c", 7, 7).of_table("m")]).rows("id n"), json!([[7, 7]]));
    }

    fn a_row_that_names_no_table_is_cleared_by_any_truncate(it) {
        backwards(it, [row("c", 1, 1), event("t", Value::Null, 2).of_table("a"), row("c", 2, 3)]);
        assert_eq!(it.rows("id n"), json!([[2, 3]]));
    }

    fn the_rows_stay_as_they_were_when_the_keys_fields_change(it) {
        backwards(it, [row("c", 1, 1), row("c", 2, 2), row("u", 2, 3), renamed("u", 1, 4), renamed("c", 3, 5)]);
        assert_eq!(it.rows("id no n"), json!([[1, null, 1], [2, null, 3]]));
        assert_eq!(it.key_change(), json!([["id", "no"]]));
    }

    fn a_key_that_gains_a_null_field_keeps_its_row_and_hides_no_other(it) {
        backwards(it, [row("c", 1, 1), row("c", 2, 2), row("c", 3, 3), wider(None, row("u", 1, 4)), wider(None, row("u", 3, 5))]);
        assert_eq!((it.rows("id n"), it.key_change()), (json!([[1, 4], [2, 2], [3, 5]]), json!([])));
        one_by_one(it, &[(wider(Some("eu"), row("u", 2, 6)), at(0, 5, 5))]);
        assert_eq!((it.rows("id n"), it.key_change()), (json!([[1, 4], [2, 2], [3, 5]]), json!([["id", "id;region"]])));
    }

    fn keys_that_read_the_same_go_on_after_a_truncate_and_stop_at_the_next_change_of_fields(it) {
        let reloaded = [wider(None, row("c", 1, 4)), wider(Some("eu"), row("c", 2, 5)), wider(None, row("c", 4, 6))];
        backwards(it, [&[row("c", 1, 1), row("c", 2, 2), event("t", Value::Null, 3)][..], &reloaded].concat());
        assert_eq!((it.rows("id n"), it.key_change()), (json!([[1, 4], [2, 5], [4, 6]]), json!([])));
        let deletes = [wider(Some("eu"), delete(2, 7)), wider(None, delete(4, 8))];
        one_by_one(it, &[(deletes[0].clone(), at(0, 6, 6)), (deletes[1].clone(), at(0, 7, 7)), (renamed("u", 1, 9), at(0, 8, 8))]);
        assert_eq!((it.rows("id n"), it.key_change()), (json!([[1, 4]]), json!([["id;region", "no"]])));
    }

    fn a_rename_that_is_taken_back_hides_no_row_and_marks_none(it) {
        let (gone, kept) = ([renamed("u", 2, 3), renamed("d", 2, 4)], [row("r", 1, 6), row("r", 2, 7)]);
        backwards(it, [&[row("c", 1, 1), row("c", 2, 2)][..], &gone, &[renamed("u", 1, 5)], &kept].concat());
        assert_eq!((it.marked("id n"), it.key_change()), (json!([[1, 6, 0], [2, 7, 0]]), json!([["id", "no"]])));
    }

    fn a_row_outlives_a_change_of_a_field_of_its_key_that_primary_key_leaves_out(it) {
        it.set_primary_key("id");
        let coded = |code: &str, event: Event| Event { key: json!({"id": event.key["id"], "code": code}), ..event };
        let (gone, old_key) = (coded("a", delete(1, 2)), Some(json!({"id": 1, "code": "a"})));
        let moved = Event { old_key, ..coded("b", large("c", 1, 2, UNCHANGED)) };
        // All in one millisecond, and the new partition has the lower offset.
        let old = [coded("a", large("c", 1, 1, "x")), gone.clone(), gone.tombstone()].into_iter().zip(50..);
        let mut events = Vec::from_iter(old.map(|(event, offset)| (event, at(0, offset, 5))));
        events.push((moved, at(1, 0, 5)));
        for _ in 0..2 {
            one_by_one(it, &events);
            assert_eq!((it.rows("id n big"), it.values_missing()), (json!([[1, 2, "x"]]), 0));
            events.reverse();
        }
    }

    fn a_tombstone_alone_shows_that_the_keys_fields_have_changed(it) {
        backwards(it, [row("c", 1, 1), renamed("d", 1, 2).tombstone()]);
        assert_eq!(it.key_change(), json!([["id", "no"]]));
    }

    fn a_key_may_change_its_fields_once_the_old_rows_have_gone(it) {
        backwards(it, [row("c", 1, 1), row("c", 2, 2), delete(2, 3), renamed("u", 1, 4), event("t", Value::Null, 5), renamed("c", 3, 6)]);
        assert_eq!((it.rows("no n"), it.key_change()), (json!([[3, 6]]), json!([])));
    }

    fn a_re_created_topic_and_a_truncated_log_win_with_their_lower_offsets(it) {
        one_by_one(it, &[(row("c", 1, 1), at(0, 50, 10)), (row("c", 2, 2), at(0, 51, 10)), (row("c", 3, 3), at(0, 52, 10))]);
        one_by_one(it, &[(row("u", 1, 4), Place { epoch: 1, ..at(0, 40, 5) }), (row("u", 2, 5), Place { topic: 1, ..at(0, 0, 20) })]);
        assert_eq!(it.rows("id n"), json!([[1, 4], [2, 5], [3, 3]]));
    }

    fn an_unchanged_value_follows_its_row_from_key_to_key(it) {
        let moved = |from, to, lsn| [delete(from, lsn), large("c", to, lsn, UNCHANGED).moved_from(from)];
        it.apply(&[&[large("c", 1, 1, "a")][..], &moved(1, 2, 2), &moved(2, 3, 3), &[large("c", 1, 4, "other")]].concat());
        assert_eq!((it.rows("id big"), it.values_missing()), (json!([[1, "other"], [3, "a"]]), 0));
    }

    fn a_value_that_cannot_be_known_is_null_and_counted_and_never_another_rows(it) {
        let moved = |from, to, lsn| [delete(from, lsn), large("c", to, lsn, UNCHANGED).moved_from(from)];
        it.apply(&[&[large("c", 1, 1, "a")][..], &moved(1, 2, 2), &moved(2, 3, 3), &[large("c", 2, 4, "other")]].concat());
        it.apply(&[large("u", 7, 5, UNCHANGED)]);
        assert_eq!((it.rows("id big"), it.values_missing()), (json!([[2, "other"], [3, null], [7, null]]), 2));
    }

    fn a_merge_from_before_a_column_was_added_fails_and_loses_nothing(it) {
        let outdated = it.apply(&[row("c", 1, 1)]).statements().merge();
        let rows = it.in_order(&[large("u", 1, 2, "new")]);
        it.land(&rows);
        it.engine.try_run(&outdated).unwrap_err();
        it.merge();
        assert_eq!(it.rows("id n big"), json!([[1, 2, "new"]]));
    }

    fn two_source_rows_for_one_target_row_fail_the_merge(it) {
        let merge = it.apply(&[row("c", 1, 1)]).statements().merge();
        let rows = it.in_order(&[row("u", 1, 2)]);
        it.land(&rows);
        let error = it.engine.try_run(&merge.replace(r#" WHERE "_SINKD_NUMBER" = 1"#, "")).unwrap_err();
        assert!(error.contains("Duplicate row detected") || error.contains("a second time"), "{error}");
    }
}

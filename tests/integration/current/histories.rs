//! Seeded histories of a table, replayed, shuffled and duplicated, against the table itself.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::engine::{Engine, Event, Mirror, Place, UNCHANGED, event};

const CHANGES: i64 = 400;
/// The rows are shared out by their keys among this many tables, which have one topic.
const SHARDS: i64 = 2;
const LARGE: [&str; 2] = ["big", "huge"];

/// A database's table, and the events that its changes gave.
#[derive(Default)]
struct Source {
    live: BTreeMap<i64, Value>,
    /// With their last values.
    deleted: BTreeMap<i64, Value>,
    events: Vec<Event>,
}

impl Source {
    fn delete(&mut self, id: i64, lsn: i64) -> Value {
        let deleted = event("d", json!({"id": id}), lsn);
        self.events.extend([deleted.clone(), deleted.tombstone()]);
        self.deleted.insert(id, self.live.remove(&id).unwrap());
        self.deleted[&id].clone()
    }

    /// Gives the row new values. Returns it as Debezium would send it.
    fn write(&mut self, id: i64, mut row: Value, lsn: i64, random: &mut Rng) -> Value {
        (row["id"], row["n"]) = (id.into(), lsn.into());
        if lsn > CHANGES / 2 {
            row["added"] = json!(random.bool().then_some(-lsn));
        }
        let mut sent = row.clone();
        for name in LARGE {
            if row[name].is_null() || random.u8(..4) == 0 {
                row[name] = json!((random.u8(..5) > 0).then(|| format!("{name}{lsn}")));
                sent[name] = row[name].clone();
            } else if lsn > CHANGES / 8 {
                sent[name] = UNCHANGED.into();
            }
        }
        self.deleted.remove(&id);
        self.live.insert(id, row);
        sent
    }

    fn change(&mut self, lsn: i64, random: &mut Rng) {
        let first = self.events.len();
        self.change_row(lsn, random);
        for event in self.events[first..].iter_mut().filter(|it| !it.value.is_null()) {
            let table = event.key["id"].as_i64().unwrap_or(lsn) % SHARDS;
            event.value["source"]["table"] = format!("shard{table}").into();
        }
    }

    fn change_row(&mut self, lsn: i64, random: &mut Rng) {
        let chosen = random.choice(self.live.iter()).map(|(id, row)| (*id, row.clone()));
        let free = (0..30).filter(|id| !self.live.contains_key(id));
        let event = match (random.u8(..200), chosen, random.choice(Vec::from_iter(free))) {
            (..2, ..) => {
                self.deleted.extend(self.live.extract_if(.., |id, _| id % SHARDS == lsn % SHARDS));
                event("t", Value::Null, lsn)
            }
            (..50, _, Some(id)) | (_, None, Some(id)) => {
                event(if lsn < 10 { "r" } else { "c" }, self.write(id, json!({}), lsn, random), lsn)
            }
            (..75, Some((id, _)), _) => return drop(self.delete(id, lsn)),
            (..95, Some((id, _)), _) => {
                // A key that a row has moved to is not used again. That has a case of its own.
                let (row, new) = (self.delete(id, lsn), 1000 + lsn);

                event("c", self.write(new, row, lsn, random), lsn).moved_from(id)
            }
            (_, Some((id, row)), _) => event("u", self.write(id, row, lsn, random), lsn),
            (_, None, None) => unreachable!("an empty table has free keys"),
        };
        self.events.push(event);
    }
}

/// The order in which a connector sends the events. After each crash it starts again from an earlier one.
fn with_replays(count: usize, random: &mut Rng) -> Vec<usize> {
    let (mut sent, mut next) = (Vec::new(), 0);
    while next < count {
        sent.push(next);
        next =
            if random.u16(..150) == 0 { next.saturating_sub(random.usize(..80)) } else { next + 1 };
    }
    sent
}

fn run(engine: &Engine, seed: u64) {
    let (random, mut source, mut mirror) =
        (&mut Rng::with_seed(seed), Source::default(), Mirror::new(engine));
    (1..=CHANGES).for_each(|lsn| source.change(lsn, random));

    let sent = with_replays(source.events.len(), random);
    let [widened_at, recreated_at] = [(); 2].map(|()| random.usize(..2 * sent.len()));
    let (mut ends, mut rows) = (BTreeMap::<_, i64>::new(), Vec::new());
    for (step, event) in sent.into_iter().map(|index| &source.events[index]).enumerate() {
        let (topic, partitions) =
            (u8::from(step >= recreated_at), if step < widened_at { 3 } else { 5 });
        let partition =
            (event.key["id"].as_i64().unwrap_or_else(|| random.i64(0..100)) % partitions) as i32;
        let end = ends.entry((topic, partition)).or_default();
        let row = mirror.encode(
            event,
            Place {
                topic,
                partition,
                epoch: 0,
                offset: *end,
                time: step as i64 * [1, 1, 1000][seed as usize % 3],
            },
        );
        rows.extend(std::iter::repeat_n(row, if random.u8(..10) == 0 { 2 } else { 1 }));
        *end += 1;
    }
    // From no disorder to a complete one.
    let reach = [1, 30, 300, rows.len()][seed as usize % 4];
    rows.chunks_mut(reach).for_each(|some| random.shuffle(some));
    let batches = Vec::from_iter(rows.chunks(random.usize(30..200)));
    batches.iter().for_each(|batch| _ = mirror.merge_rows(batch));
    mirror.merge_rows(random.choice(&batches).unwrap());

    let names = "id n added big huge";
    let cells = |row: &Value| Vec::from_iter(names.split(' ').map(|name| row[name].clone()));
    assert_eq!(
        mirror.rows(names),
        Value::from_iter(source.live.values().map(cells)),
        "seed {seed}"
    );
    let all = [(&source.live, 0), (&source.deleted, 1)].map(|(rows, flag)| {
        rows.iter().map(move |(id, row)| (id, [cells(row), vec![flag.into()]].concat()))
    });
    assert_eq!(
        mirror.marked(names),
        Value::from_iter(BTreeMap::from_iter(all.into_iter().flatten()).into_values()),
        "seed {seed}"
    );
    assert_eq!((mirror.values_missing(), mirror.key_change()), (0, json!([])), "seed {seed}");
}

fn run_seeds(engine: &Engine) {
    let seeds = std::env::var("HISTORY_SEEDS").map_or(12, |it| it.parse().unwrap());
    (0..seeds).for_each(|seed| run(engine, seed));
}

#[test]
fn on_the_emulator() {
    run_seeds(&Engine::emulator());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgres() {
    run_seeds(&Engine::Postgres);
}

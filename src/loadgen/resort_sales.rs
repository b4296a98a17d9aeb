//! The RESORT_SALES record: about 313 bytes of JSON from 42 invented ski resorts.

use fastrand::Rng;

const PLACES: [&str; 14] = [
    "Alderwind",
    "Brackenhorn",
    "Cinderfell",
    "Duskmere",
    "Emberlund",
    "Frostwick",
    "Glimmerdal",
    "Harrowmere",
    "Ivorcairn",
    "Juniperhorn",
    "Kestrelfell",
    "Larchhollow",
    "Marmotdal",
    "Nimbusholt",
];
const LANDFORMS: [&str; 3] = ["Peak", "Basin", "Ridge"];

/// A category, and its items with their prices in cents.
const CATEGORIES: [(&str, &[(&str, u32)]); 4] = [
    (
        "SEASON_TICKET",
        &[
            ("Full Season Pass", 89_900),
            ("Midweek Season Pass", 54_900),
            ("Junior Season Pass", 32_900),
        ],
    ),
    (
        "DAY_TICKET",
        &[
            ("Adult Day Ticket", 12_900),
            ("Half Day Ticket", 8_900),
            ("Child Day Ticket", 6_500),
            ("Night Ski Ticket", 4_900),
        ],
    ),
    (
        "FOOD_AND_DRINK",
        &[
            ("Hot Chocolate", 500),
            ("Cheese Fondue", 2_800),
            ("Chili Bowl", 1_400),
            ("Apple Strudel", 850),
            ("Mulled Cider", 900),
        ],
    ),
    (
        "MERCHANDISE",
        &[
            ("Wool Beanie", 3_200),
            ("Snow Goggles", 14_900),
            ("Hand Warmers", 600),
            ("Fleece Jacket", 11_900),
            ("Trail Map Print", 2_400),
        ],
    ),
];
const TICKET_CATEGORIES: usize = 2;

struct Resort {
    name: String,
    /// The sum of the volumes of this resort and those before it.
    volume_through: u32,
    category_weights: [u32; 4],
    pass_holder_percent: u32,
    /// For each category.
    products: [Vec<Product>; 4],
}

/// An item at one resort, encoded ahead: formatting each sale would cost more than sending it.
struct Product {
    /// From the end of `TXID` up to `CUSTOMER_TYPE`.
    names: String,
    /// From `QUANTITY` up to `SALE_TIME`'s value, for one, two and three of it.
    prices: [String; 3],
}

impl Product {
    fn new(resort: &str, category: &str, item: &str, cents: u32) -> Self {
        let dollars = |cents: u32| format!("{}.{:02}", cents / 100, cents % 100);
        Self {
            names: format!(r#"","RESORT":"{resort}","CATEGORY":"{category}","ITEM":"{item}","#),
            prices: [1, 2, 3].map(|quantity| {
                let (price, amount) = (dollars(cents), dollars(cents * quantity));
                format!(
                    r#""QUANTITY":{quantity},"UNIT_PRICE":{price},"AMOUNT":{amount},"SALE_TIME":""#
                )
            }),
        }
    }
}

fn hex(id: u128) -> [u8; 32] {
    let mut digits = [0; 32];
    for (pair, byte) in digits.as_chunks_mut().0.iter_mut().zip(id.to_be_bytes()) {
        *pair = [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
    }
    digits
}

/// An endless, repeatable series of sales.
pub(crate) struct Sales {
    resorts: Vec<Resort>,
    random: Rng,
    /// `RUN_ID` and `WORKER_ID`, encoded.
    ending: String,
    next_id: u128,
    /// If set, `TXID` is drawn from this. Counted ids compress about twice as well as real ones.
    pub random_ids: Option<Rng>,
    /// The last `SALE_TIME`, as a second, and as text with the ending after it.
    clock: Option<(i64, String)>,
}

impl Sales {
    pub fn new(run_id: &str, worker: u32) -> Self {
        // The resorts are the same in every run and worker.
        let (mut traits, mut volume) = (Rng::with_seed(42), 0);
        let names =
            PLACES.iter().flat_map(|place| LANDFORMS.map(|landform| format!("{place} {landform}")));
        let resorts = names.map(|name| {
            volume += traits.u32(10..100);
            let category_weights = [1..5, 20..45, 35..60, 8..20].map(|range| traits.u32(range));
            let price_percent = traits.u32(75..140);
            let products = CATEGORIES.map(|(category, items)| {
                let product = |&(item, cents): &(&str, u32)| {
                    Product::new(&name, category, item, cents * price_percent / 100)
                };
                items.iter().map(product).collect()
            });
            let pass_holder_percent = traits.u32(20..65);
            Resort { name, volume_through: volume, category_weights, pass_holder_percent, products }
        });
        Self {
            resorts: resorts.collect(),
            random: Rng::with_seed(worker.into()),
            ending: format!(
                r#""RUN_ID":{},"WORKER_ID":{worker}}}"#,
                serde_json::Value::from(run_id)
            ),
            next_id: u128::from(worker) << 32,
            random_ids: None,
            clock: None,
        }
    }

    /// Appends the next sale to `out` and returns its resort. `TXID` counts up from the worker's
    /// number times 2³².
    pub fn write_next(&mut self, time: jiff::Timestamp, out: &mut Vec<u8>) -> &str {
        let random = &mut self.random;
        let pick = random.u32(..self.resorts.last().map_or(1, |last| last.volume_through));
        let resort =
            &self.resorts[self.resorts.partition_point(|resort| resort.volume_through <= pick)];
        let mut pick = random.u32(..resort.category_weights.iter().sum::<u32>());
        let passed = resort
            .category_weights
            .iter()
            .take_while(|&&weight| pick.checked_sub(weight).map(|rest| pick = rest).is_some());
        let kind = passed.count();
        let product = &resort.products[kind][random.usize(..resort.products[kind].len())];
        let quantity = if kind < TICKET_CATEGORIES { 1 } else { random.u32(1..=3) };
        let has_pass = random.u32(..100) < resort.pass_holder_percent;
        let customer = match has_pass {
            true => r#""CUSTOMER_TYPE":"PASS_HOLDER","#,
            false => r#""CUSTOMER_TYPE":"DAY_VISITOR","#,
        };
        let payment = match random.u32(..10) {
            0..3 if has_pass => r#""PAYMENT_METHOD":"PASS_CHARGE","#,
            0..6 => r#""PAYMENT_METHOD":"CREDIT_CARD","#,
            6..9 => r#""PAYMENT_METHOD":"MOBILE_PAY","#,
            _ => r#""PAYMENT_METHOD":"CASH","#,
        };
        let id = self.random_ids.as_mut().map_or(self.next_id, |ids| ids.u128(..));
        self.clock.take_if(|(second, _)| *second != time.as_second());
        let (_, ending) = self.clock.get_or_insert_with(|| {
            (
                time.as_second(),
                format!(r#"{}",{}"#, time.strftime("%Y-%m-%dT%H:%M:%S"), self.ending),
            )
        });
        out.extend_from_slice(br#"{"TXID":""#);
        out.extend_from_slice(&hex(id));
        for part in
            [&product.names, customer, payment, &product.prices[quantity as usize - 1], ending]
        {
            out.extend_from_slice(part.as_bytes());
        }
        // The count carries over the worker's 32 bits, not into them.
        self.next_id += 1;
        if self.next_id as u32 == 0 {
            self.next_id += (1 << 64) - (1 << 32);
        }
        &resort.name
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::Value;

    use super::*;

    #[test]
    fn sales_add_up_and_cover_every_resort() {
        let mut sales = Sales::new("a \"run\"", 3);
        let mut resorts = HashSet::new();
        for index in 0..5000u64 {
            let mut text = Vec::new();
            sales.write_next(jiff::Timestamp::UNIX_EPOCH, &mut text);
            let sale: Value = serde_json::from_slice(&text).unwrap();
            let cents = |field: &str| (sale[field].as_f64().unwrap() * 100.0).round() as u64;
            assert_eq!(cents("AMOUNT"), cents("UNIT_PRICE") * sale["QUANTITY"].as_u64().unwrap());
            assert_eq!(sale["TXID"], format!("{:032x}", (3 << 32) + index));
            assert_eq!(
                (&sale["RUN_ID"], &sale["SALE_TIME"]),
                (&"a \"run\"".into(), &"1970-01-01T00:00:00".into())
            );
            resorts.insert(sale["RESORT"].to_string());
        }
        assert_eq!(resorts.len(), 42);
    }

    #[test]
    fn a_long_run_keeps_time_and_stays_out_of_the_next_workers_ids() {
        let mut sales = Sales::new("", 3);
        sales.next_id += u128::from(u32::MAX);
        let [last, next] = [0, 61].map(|second| {
            let mut text = Vec::new();
            sales.write_next(jiff::Timestamp::from_second(second).unwrap(), &mut text);
            serde_json::from_slice::<Value>(&text).unwrap()
        });
        assert_eq!(last["TXID"], "000000000000000000000003ffffffff");
        assert_eq!(next["TXID"], "00000000000000010000000300000000");
        assert_eq!(next["SALE_TIME"], "1970-01-01T00:01:01");
    }
}

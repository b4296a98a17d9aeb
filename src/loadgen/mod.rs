//! Made-up traffic: rows, a pace to send them at, a target to send them to, and a report.

mod buffers;
mod kafka;
mod pace;
mod report;
mod resort_sales;
mod rows;
mod run;
mod snowflake;
mod target;

pub(crate) use kafka::KafkaTarget;
pub(crate) use resort_sales::Sales;
pub(crate) use rows::Rows;
pub(crate) use run::{Load, run};
pub(crate) use snowflake::SnowflakeTarget;
pub(crate) use target::Target;

//! Made-up traffic.

mod resort_sales;

pub(crate) use resort_sales::Sales;

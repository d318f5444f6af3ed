use kernel::prelude::*;

#[config(each = "sources", section = "app")]
#[derive(serde::Deserialize)]
struct Source {}

#[kernel::task(per = Source)]
async fn pull(_name: &kernel::KeyName, _source: &Source) {}

fn main() {}

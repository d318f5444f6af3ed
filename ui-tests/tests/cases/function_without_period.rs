#[kernel::every]
async fn purge() {}

fn main() {}

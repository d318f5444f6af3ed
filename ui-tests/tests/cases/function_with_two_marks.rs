#[kernel::task]
#[kernel::every("1h")]
async fn purge() {}

fn main() {}

struct Pool;

#[kernel::task]
async fn deliver(_db: &Pool) {}

fn main() {}

#[kernel::task]
async fn pull(_name: &kernel::KeyName) {}

fn main() {}

#[kernel::check("5s")]
async fn ping(_stopping: kernel::Stopping) {}

fn main() {}

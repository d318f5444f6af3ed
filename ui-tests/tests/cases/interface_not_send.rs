#[kernel::interface]
trait Mailer {}

fn main() {}

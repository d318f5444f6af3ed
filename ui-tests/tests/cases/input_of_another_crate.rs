use kernel::prelude::*;

fn main() {
    Kernel::builder().input(std::net::Ipv4Addr::LOCALHOST).main();
}

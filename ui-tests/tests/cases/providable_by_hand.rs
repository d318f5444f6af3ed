struct Counter(std::cell::Cell<u32>);

impl kernel::__private::Providable for Counter {
    fn share(&self) -> Self {
        Self(self.0.clone())
    }
}

fn main() {}

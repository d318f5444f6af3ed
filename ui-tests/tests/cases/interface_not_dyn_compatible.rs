#[kernel::interface]
trait Mailer: Send + Sync {
    fn queue<M>(&self, mail: M);
}

fn main() {}

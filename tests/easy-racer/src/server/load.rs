//! Scenario 10: the client has to be busy while a request is held, and idle afterwards.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use hyper::StatusCode;
use tokio::time::{Instant, sleep_until};

use super::{Reply, ok, status};

struct Hold {
    seconds: u64,
    ends: Instant,
    readings: Vec<f64>,
}

#[derive(Default)]
pub struct Loads(Mutex<HashMap<String, Hold>>);

impl Loads {
    pub async fn hold(&self, id: &str) -> Reply {
        let seconds = fastrand::u64(5..=9);
        let ends = Instant::now() + Duration::from_secs(seconds);
        self.0.lock().unwrap().insert(id.to_owned(), Hold { seconds, ends, readings: Vec::new() });
        sleep_until(ends).await;
        ok("")
    }

    pub fn report(&self, id: &str, load: &str) -> Reply {
        let Ok(load) = load.parse::<f64>() else {
            return status(StatusCode::BAD_REQUEST, "the load is not a number");
        };
        let mut holds = self.0.lock().unwrap();
        let Some(hold) = holds.get_mut(id) else {
            return status(StatusCode::FOUND, "nothing is held yet");
        };
        if Instant::now() < hold.ends {
            hold.readings.push(load);
            return status(StatusCode::FOUND, "go on");
        }
        if load >= 0.3 {
            return status(StatusCode::FOUND, "the load is still high");
        }
        let Hold { seconds, readings, .. } = holds.remove(id).expect("it was found above");
        let mean = readings.iter().sum::<f64>() / readings.len() as f64;
        if (readings.len() as u64) < seconds - 1 {
            status(StatusCode::BAD_REQUEST, "too few readings")
        } else if mean >= 0.8 {
            ok("right")
        } else {
            status(StatusCode::BAD_REQUEST, &format!("the mean load was only {mean:.2}"))
        }
    }
}

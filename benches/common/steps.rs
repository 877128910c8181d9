//! Times the steps of a proof, by the `tracing` spans that the prover enters.

use std::sync::{Arc, Mutex};
use std::time::Instant;
use tracing::{Event, Metadata, Subscriber, span};

/// A `tracing` subscriber. For each step it records when the step was entered, and its total time in seconds.
struct Steps {
    names: Vec<&'static str>,
    times: Mutex<Vec<(Option<Instant>, f64)>>,
}

impl Steps {
    fn index_of(&self, metadata: &Metadata) -> Option<usize> {
        self.names.iter().position(|name| *name == metadata.name())
    }
}

impl Subscriber for Steps {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> tracing::subscriber::Interest {
        tracing::subscriber::Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata) -> bool {
        self.index_of(metadata).is_some()
    }

    fn new_span(&self, span: &span::Attributes) -> span::Id {
        span::Id::from_u64(1 + self.index_of(span.metadata()).unwrap() as u64)
    }

    fn enter(&self, id: &span::Id) {
        self.times.lock().unwrap()[id.into_u64() as usize - 1].0 = Some(Instant::now());
    }

    fn exit(&self, id: &span::Id) {
        let (entered, seconds) = &mut self.times.lock().unwrap()[id.into_u64() as usize - 1];
        *seconds += entered.take().unwrap().elapsed().as_secs_f64();
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn event(&self, _: &Event) {}
}

/// Makes a proof. The times are in seconds: one for each of the spans with these names, then the time outside them, then the total.
pub fn timed<T>(names: &[&'static str], prove: impl FnOnce() -> T) -> (T, Vec<f64>) {
    let steps = Arc::new(Steps { names: names.to_vec(), times: vec![(None, 0.0); names.len()].into() });
    let start = Instant::now();
    let proof = tracing::subscriber::with_default(steps.clone(), prove);
    let whole = start.elapsed().as_secs_f64();
    let seconds = Vec::from_iter(steps.times.lock().unwrap().iter().map(|(_, seconds)| *seconds));
    (proof, [&seconds[..], &[whole - seconds.iter().sum::<f64>(), whole]].concat())
}

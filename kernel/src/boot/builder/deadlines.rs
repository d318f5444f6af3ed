//! The settings that a plan runs with, and the deadlines among them that cannot be met.

use kernel_core::{AnyValue, Descriptor, Plan};

use super::Builder;
use super::load::find;
use crate::boot::state::settings::Settings;
use crate::error::{Stage, human};

impl Builder {
    /// The code's settings under those of the kernel's own configs, which are among `configs`.
    pub(super) fn settings_for(
        &self,
        plan: &Plan,
        configs: &[(&'static Descriptor, AnyValue)],
    ) -> Settings {
        let mut settings = self.settings.clone();
        for built_in in &self.built_in {
            let config = find(configs, built_in.config).expect("every built-in config is resolved");
            (built_in.adjust)(&mut settings, plan, &**config);
        }
        settings
    }
}

/// A warning for each `stop_timeout` that someone chose and that the shutdown would cut short.
pub(super) fn unmet_stop_timeouts(settings: &Settings, plan: &Plan) -> Vec<String> {
    let available = settings.shutdown_timeout.saturating_sub(settings.drain_delay);
    // `Duration::MAX` asks for whatever time there is.
    let is_unmet = |limit| available < limit && limit < std::time::Duration::MAX;
    let warning = |whose: &str, limit| {
        format!(
            "{whose} is {}, but `shutdown_timeout` leaves only {} for stopping",
            human(limit),
            human(available)
        )
    };
    let for_all = settings.configured.stop_timeout;
    let in_code = Some(settings.stop_timeout).filter(|&it| it != Settings::DEFAULT_STOP_TIMEOUT);
    let general = for_all.or(in_code).filter(|&limit| is_unmet(limit));
    let subsystems = plan.nodes().iter().filter(|node| node.runs()).filter_map(|node| {
        let limit = settings.own_limit(node.descriptor, Stage::Stop).filter(|&it| is_unmet(it))?;
        Some(warning(&format!("the `stop_timeout` of `{}`", node.descriptor.name), limit))
    });
    general.map(|limit| warning("`stop_timeout`", limit)).into_iter().chain(subsystems).collect()
}

//! Checks `--module-resources` against the administrator's caps.

use crate::config::{Resources, module_is_off};
use crate::model::error::Result;
use crate::model::limits::{Limit, Limits};

pub fn check(limits: &Limits, config: &Resources) -> Result<()> {
    config.module_enabled.ok_or_else(|| module_is_off("resources"))?;
    for (name, asked, cap) in [("pids", limits.pids, config.pids_max), ("swap", limits.swap, config.swap_max)]
    {
        if let Some((asked, cap)) = asked.zip(cap) {
            ensure!(
                asked <= Limit::At(cap),
                "--{name} {asked} is above the config's resources.{name}-max of {cap}"
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::{assert_refused, config};

    #[test]
    fn limit_must_be_within_the_cap() {
        let capped = config("[resources]\nmodule.enabled=true\nresources.pids-max=8").resources;
        let pids = |limit| Limits { pids: Some(limit), ..Limits::default() };
        check(&pids(Limit::At(8)), &capped).unwrap();
        assert_refused(check(&pids(Limit::Unlimited), &capped), "resources.pids-max");
        assert_refused(check(&pids(Limit::At(8)), &config("").resources), "disabled");
    }
}

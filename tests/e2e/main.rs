//! Slipway's programs against the lab. One binary, so that its tests can take turns on control planes.

/// Makes two tests, `NAME::k3s` and `NAME::k0s`, of an `async fn NAME(lab: &Lab) -> Result<()>`.
macro_rules! for_k3s_and_k0s {
    ($test:ident) => {
        in_the_lab!($test: k3s = K3s, k0s = K0s);
    };
}

/// Makes a test of an `async fn NAME(lab: &Lab) -> Result<()>`: on k3s, unless told otherwise.
macro_rules! in_the_lab {
    ($test:ident) => {
        in_the_lab!($test: k3s = K3s);
    };
    ($test:ident: $($name:ident = $distribution:ident),+) => {
        mod $test {
            $(
                #[tokio::test]
                async fn $name() -> anyhow::Result<()> {
                    slipway_lab::Lab::run(slipway_lab::Distribution::$distribution, super::$test).await
                }
            )+
        }
    };
}

/// Like `in_the_lab!`, for a slow test whose subject the simulation covers. Only `make faults-lab` runs it.
macro_rules! in_the_long_run {
    ($test:ident) => {
        mod $test {
            #[tokio::test]
            #[ignore = "slow, and covered by the simulation; `make faults-lab` runs it"]
            async fn slowly_on_k3s() -> anyhow::Result<()> {
                slipway_lab::Lab::run(slipway_lab::Distribution::K3s, super::$test).await
            }
        }
    };
}

mod aws_groups;
mod aws_instances;
mod buy_ahead;
mod chaos;
mod consolidation;
mod control_plane;
mod controls;
mod demand;
mod devices;
mod differential;
mod draining;
mod dual_stack;
mod failover;
mod fill_order;
mod first_boot;
mod hybrid;
mod images;
mod installing;
mod invalid_pools;
mod join_keys;
mod join_port;
mod launch_failures;
mod migration;
mod node_settings;
mod old_images;
mod operating;
mod ownership;
mod planning;
mod render;
mod running;
mod scale_down_blockers;
mod scale_in;
mod scaling;
mod security_page;
mod server_settings;
mod simulated_hetzner;
mod stand_ins;
mod steering;
mod surge;
mod talos;
mod termination;
mod tickets;
mod unmanaged_nodes;
mod upgrade;

//! Checks a pool against its cloud and the cluster.

use slipway_api::{NodePool, validate};
use slipway_providers::{Catalogue, CatalogueError};

use super::{optional_resources, user_data};
use crate::join_server::AgentRequirements;
use crate::state::context::Context;

/// What the cloud and the cluster say of a pool.
#[derive(Debug, Clone, Default)]
pub struct PoolFacts {
    pub catalogue: Catalogue,
    /// Set if the pool joins through the agent.
    pub agent: Option<AgentRequirements>,
}

/// Asks the cloud and the cluster about every name in the pool. Writes nothing.
pub async fn examine(pool: &NodePool, context: &Context) -> Result<PoolFacts, CatalogueError> {
    validate(pool)?;
    let pool = &context.join.with_ip_families(pool).await?;
    let catalogue =
        optional_resources::offerings(&*context.clouds.get(&slipway_providers::key_of(&pool.spec))?, pool)
            .await?;
    let agent = match pool.spec.agent() {
        Some(_) => {
            Some(context.join.check_with_keys(pool, catalogue.max_user_data, &catalogue.ssh_keys).await?)
        }
        None => user_data::check_own(context, pool, catalogue.max_user_data).await.map(|()| None)?,
    };
    Ok(PoolFacts { catalogue, agent })
}

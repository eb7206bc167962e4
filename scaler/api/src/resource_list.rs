//! Between the quantities in Slipway's own API and the planner's numbers.

use slipway_planner::Resources;

use crate::crd::ResourceList;
use crate::problem::Problem;
use crate::quantity::quantity;
use crate::values::Scalar;

pub fn read(list: &ResourceList, field: &str) -> Result<Resources, Problem> {
    let mut resources = Resources::default();
    for (name, text) in list {
        let quantity = quantity(&text.0).filter(|quantity| quantity.millis() >= 0).ok_or_else(|| {
            let message = format!("{:?} is not a quantity; write one such as 2, 500m or 256Mi", text.0);
            Problem::invalid(format!("{field}.{name}"), message)
        })?;
        match name.as_str() {
            "cpu" => resources.cpu_millis = quantity.millis(),
            "memory" => resources.memory_bytes = quantity.units(),
            "ephemeral-storage" => resources.storage_bytes = quantity.units(),
            "pods" => resources.pods = quantity.units(),
            _ => _ = resources.other.insert(name.as_str().into(), quantity.units()),
        }
    }
    Ok(resources)
}

pub fn write(resources: &Resources) -> ResourceList {
    let counted = [
        ("memory", resources.memory_bytes),
        ("ephemeral-storage", resources.storage_bytes),
        ("pods", resources.pods),
    ];
    let other = resources.other.iter().map(|(name, amount)| (&**name, *amount));
    let amounts = counted.into_iter().chain(other).map(|(name, amount)| (name, amount.to_string()));
    amounts
        .chain([("cpu", format!("{}m", resources.cpu_millis))])
        .map(|(name, text)| (name.to_owned(), Scalar(text)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resources_read_back_as_they_were_written() {
        let other = [("example.com/dongle".into(), 2)].into();
        let resources =
            Resources { cpu_millis: 1950, memory_bytes: 3 << 30, storage_bytes: 7, pods: 110, other };
        assert_eq!(read(&write(&resources), "spec"), Ok(resources));
    }

    #[test]
    fn a_bad_quantity_names_its_field() {
        for text in ["2 GB", "-1"] {
            let problem =
                read(&[("memory".to_owned(), text.into())].into(), "spec.node.kubeReserved").unwrap_err();
            assert_eq!(problem.field, "spec.node.kubeReserved.memory");
        }
    }
}

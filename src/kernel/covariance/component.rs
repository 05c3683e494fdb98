//! The named terms of a sum.

use super::{Covariance, Leaf};
use crate::error::{Error, Result};
use crate::kernel::Tree;

impl Covariance {
    /// The terms that `name` stands for, with any factors around them. Leaves keep their `first_parameter`, which
    /// tells them apart.
    pub(crate) fn component(&self, name: &str) -> Result<Self> {
        let is_named = |leaf: &Leaf| {
            leaf.part.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let refuse = |reason: String| Error::unsupported(format!("predict the component {name:?}"), reason);
        let leaves = self.tree.leaves();
        if !leaves.iter().any(|leaf| is_named(leaf)) {
            let names: Vec<&str> = leaves.iter().map(|leaf| leaf.part.name.as_str()).collect();
            return Err(refuse(format!("the kernel's parts are {names:?}")));
        }
        let factor =
            || refuse("it is a factor, and only a term of a sum is a component; name the whole product".into());
        Ok(Self { tree: prune(&self.tree, &is_named).ok_or_else(factor)?, ..*self })
    }
}

/// Drops the terms without a named leaf, from a tree that has one. Fails if the name covers part of a product.
fn prune(tree: &Tree<Leaf>, is_named: &impl Fn(&Leaf) -> bool) -> Option<Tree<Leaf>> {
    let any_named = |tree: &Tree<Leaf>| tree.leaves().into_iter().any(is_named);
    let is_whole = |tree: &Tree<Leaf>| tree.leaves().into_iter().all(|leaf| is_named(leaf) || leaf.part.is_constant());
    match tree {
        Tree::Leaf(_) => Some(tree.clone()),
        Tree::Sum(terms) => {
            let kept = terms.iter().filter(|term| any_named(term)).map(|term| prune(term, is_named));
            kept.reduce(|sum, term| Some(sum?.plus(term?)))?
        }
        Tree::Product(factors) => {
            let named: Vec<_> = factors.iter().filter(|factor| any_named(factor)).collect();
            let is_inside_a_sum = matches!(named[..], [sum @ Tree::Sum(_)] if !sum.leaves().into_iter().all(is_named));
            let kept = factors
                .iter()
                .map(|factor| if any_named(factor) { prune(factor, is_named) } else { Some(factor.clone()) });
            kept.reduce(|product, factor| Some(product?.times(factor?)))?.filter(|_| is_inside_a_sum || is_whole(tree))
        }
    }
}

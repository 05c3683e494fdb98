//! A kernel to the format, and back through the checks of construction.

use std::mem::discriminant;

use super::format_2::{self as format, Node, Scales};
use super::{LOAD, is_code};
use crate::error::{Error, Result};
use crate::kernel::{BuiltIn, Composite, FAMILIES, Form, Part, Role, Setting, Tree, Values};
use crate::model::Assumptions;

pub(super) fn save(tree: &Tree<Part>) -> Vec<Node<format::Part>> {
    let mut nodes = Vec::new();
    push_nodes(tree, &mut nodes);
    nodes
}

fn push_nodes(tree: &Tree<Part>, nodes: &mut Vec<Node<format::Part>>) {
    let (children, node) = match tree {
        Tree::Sum(terms) => (&terms[..], Node::Sum(terms.len())),
        Tree::Product(factors) => (&factors[..], Node::Product(factors.len())),
        Tree::Leaf(leaf) => (&[][..], Node::Part(Box::new(save_part(leaf)))),
    };
    children.iter().for_each(|child| push_nodes(child, nodes));
    nodes.push(node);
}

fn save_part(part: &Part) -> format::Part {
    let setting = |(name, _, Setting { values, is_default }): (&str, _, _)| {
        let values = match values {
            Values::Automatic(one, _) => Scales::Automatic(one.into()),
            Values::Shared(one) => Scales::Shared(one.into()),
            Values::PerColumn(all) => Scales::PerColumn(all.into_iter().map(Into::into).collect()),
        };
        format::Setting { name: name.into(), values, default: is_default }
    };
    let parameters = part.listed().into_iter().map(setting).collect();
    let saved =
        format::Part { name: part.name.clone(), columns: part.columns.clone(), parameters, ..Default::default() };
    let Some(BuiltIn { family, degree, is_on_sphere, categorical, codes, .. }) = part.built_in().cloned() else {
        return saved;
    };
    format::Part { family: Some(family.name.into()), degree, on_sphere: is_on_sphere, categorical, codes, ..saved }
}

/// Checks the depth at each step, since all that walks a tree recurses.
pub(super) fn load(
    nodes: Vec<Node<format::Part>>,
    code: Option<&Assumptions>,
    width: Option<usize>,
) -> Result<Composite> {
    let malformed = || Error::invalid_kernel("its saved parts, sums and products don't make up one kernel");
    let (mut stack, mut parts) = (Vec::new(), 0);
    for node in nodes {
        let mut join = |count: usize, operation: fn(_) -> Tree<Part>| {
            let start = stack.len().checked_sub(count).filter(|_| count > 1)?;
            let (children, depths): (Vec<_>, Vec<usize>) = stack.drain(start..).unzip();
            let is_flat = children.iter().all(|child| discriminant(child) != discriminant(&operation(Vec::new())));
            is_flat.then_some((operation(children), 1 + depths.into_iter().max()?))
        };
        let (tree, depth) = match node {
            Node::Part(saved) => (Tree::Leaf(load_part(*saved, code, width)?), 0),
            Node::Sum(count) => join(count, Tree::Sum).ok_or_else(malformed)?,
            Node::Product(count) => join(count, Tree::Product).ok_or_else(malformed)?,
        };
        parts += usize::from(depth == 0);
        Composite::ensure_size((depth, parts))?;
        stack.push((tree, depth));
    }
    let (tree, _) = stack.pop().filter(|_| stack.is_empty()).ok_or_else(malformed)?;
    Ok(Composite { parts: Ok(tree) })
}

fn load_part(saved: format::Part, code: Option<&Assumptions>, width: Option<usize>) -> Result<Part> {
    let format::Part { name, columns, family, degree, on_sphere, categorical, codes, parameters } = saved;
    let ensure_listed = |expected: Vec<(&str, Role)>| {
        let suits = |(saved, (name, role)): (&format::Setting, &(&str, Role))| {
            let is_possible = match saved.values {
                Scales::Shared(_) => !role.is_of_outputs(),
                Scales::PerColumn(_) => *role == Role::Scale || role.is_of_outputs(),
                Scales::Automatic(_) => *role == Role::Scale && !on_sphere,
            };
            saved.name == *name && is_possible
        };
        let is_same = parameters.len() == expected.len() && parameters.iter().zip(&expected).all(suits);
        let names = || expected.iter().map(|(name, _)| name).collect::<Vec<_>>();
        is_same
            .ok_or_else(|| Error::invalid_kernel(format!("the saved parameters of {name} are not its {:?}", names())))
    };
    let settings = parameters.iter().cloned().map(|format::Setting { values, default, .. }| {
        let values = match values {
            Scales::Shared(one) => Values::Shared(one.into()),
            Scales::PerColumn(all) => Values::PerColumn(all.into_iter().map(Into::into).collect()),
            Scales::Automatic(one) => Values::Automatic(one.into(), Default::default()),
        };
        Setting { values, is_default: default }
    });
    if let Some(family) = family {
        let unknown = || Error::invalid_kernel(format!("{name} is of the unknown family {family}; upgrade this crate"));
        let family = FAMILIES.iter().find(|known| known.name == family).ok_or_else(unknown)?;
        let listed = family.definitions().take(parameters.len().max(family.parameters.len()));
        ensure_listed(listed.map(|known| (known.name, known.role)).collect())?;
        let (settings, is_on_sphere) = (settings.collect(), on_sphere);
        let form = Form::BuiltIn(BuiltIn { family, settings, degree, is_on_sphere, categorical, codes });
        return Ok(Part { name, columns, form });
    }
    let mut own = code.into_iter().flat_map(|code| code.kernel.leaves()).filter(|part| part.built_in().is_none());
    let own = own.find(|part| part.name == name).ok_or_else(|| is_code(&format!("kernel {name}"), LOAD))?;
    let mut part = Part { columns, ..own.clone() };
    width.map_or(Ok(()), |width| part.adopt_width(width))?;
    if let Form::Custom(kernel) = &mut part.form {
        let listed = kernel.parameters_mut();
        ensure_listed(listed.iter().map(|(name, _)| (*name, Role::Shape)).collect())?;
        listed.into_iter().zip(settings).for_each(|((_, parameter), saved)| *parameter = saved.values.as_slice()[0]);
    }
    Ok(part)
}

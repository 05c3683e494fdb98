//! Sums and products of anything.

/// A sum never holds a sum directly, nor a product a product, and neither is empty.
#[derive(Clone, Debug)]
pub(crate) enum Tree<T> {
    Leaf(T),
    Sum(Vec<Self>),
    Product(Vec<Self>),
}

impl<T> Tree<T> {
    pub(crate) fn plus(self, other: Self) -> Self {
        let terms = |tree| if let Self::Sum(terms) = tree { terms } else { vec![tree] };
        let mut all = terms(self);
        all.extend(terms(other));
        Self::Sum(all)
    }

    pub(crate) fn times(self, other: Self) -> Self {
        let factors = |tree| if let Self::Product(factors) = tree { factors } else { vec![tree] };
        let mut all = factors(self);
        all.extend(factors(other));
        Self::Product(all)
    }

    /// The terms of a sum, or else the tree itself.
    pub(crate) fn terms(&self) -> &[Self] {
        if let Self::Sum(terms) = self { terms } else { std::slice::from_ref(self) }
    }

    pub(crate) fn terms_mut(&mut self) -> &mut [Self] {
        if let Self::Sum(terms) = self { terms } else { std::slice::from_mut(self) }
    }

    /// The depth, and the number of leaves.
    pub(crate) fn size(&self) -> (usize, usize) {
        let (Self::Sum(children) | Self::Product(children)) = self else { return (0, 1) };
        children.iter().map(Self::size).fold((0, 0), |all, (depth, leaves)| (all.0.max(1 + depth), all.1 + leaves))
    }

    /// From left to right, like every other walk over the tree.
    pub(crate) fn leaves(&self) -> Vec<&T> {
        match self {
            Self::Leaf(leaf) => vec![leaf],
            Self::Sum(children) | Self::Product(children) => children.iter().flat_map(Self::leaves).collect(),
        }
    }

    pub(crate) fn leaves_mut(&mut self) -> Vec<&mut T> {
        match self {
            Self::Leaf(leaf) => vec![leaf],
            Self::Sum(children) | Self::Product(children) => children.iter_mut().flat_map(Self::leaves_mut).collect(),
        }
    }

    pub(crate) fn try_map<U, E>(&self, convert: &mut impl FnMut(&T) -> Result<U, E>) -> Result<Tree<U>, E> {
        let mut all = |children: &[Self]| children.iter().map(|child| child.try_map(convert)).collect::<Result<_, E>>();
        Ok(match self {
            Self::Sum(terms) => Tree::Sum(all(terms)?),
            Self::Product(factors) => Tree::Product(all(factors)?),
            Self::Leaf(leaf) => Tree::Leaf(convert(leaf)?),
        })
    }

    /// The number that the tree stands for, given that of each leaf.
    pub(crate) fn evaluate(&self, value: &impl Fn(&T) -> f64) -> f64 {
        match self {
            Self::Leaf(leaf) => value(leaf),
            Self::Sum(terms) => terms.iter().map(|term| term.evaluate(value)).sum(),
            Self::Product(factors) => factors.iter().map(|factor| factor.evaluate(value)).product(),
        }
    }
}

//! The whole model on the dense solver, through its public calls.

mod support;

use criterion::Criterion;

const WORKLOADS: &str = "
    condition:n=2 condition:n=100 condition:n=1000 condition:n=4000
    gradient:n=100 gradient:n=1000 gradient:n=3000 gradient:n=1000,d=50
    gradient:n=1000,kernel=composite gradient:n=1000,kernel=boxed gradient:n=1000,kernel=user
    gradient:n=2000,d=2,kernel=rbf gradient:n=2000,d=2,kernel=subnormal
    predict:n=100,m=1 predict:n=100,m=10000 predict:n=1000,m=10000 predict:n=1000,m=10000,layout=strided
    mean:n=1000,m=50000 joint:n=500,m=2000 leave_one_out:n=1000
    prior_smooth:m=2000,d=1 prior_rough:m=2000,d=2 posterior:n=500,m=2000 posterior:n=500,m=100,draws=10000
    add_one:n=4000 predict:n=2000,m=100 predict:n=2000,m=100,added=1000";

fn main() {
    support::measure(&mut Criterion::default().sample_size(10).configure_from_args(), WORKLOADS.split_whitespace());
}

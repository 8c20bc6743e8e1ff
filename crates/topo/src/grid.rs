//! Fabrics whose switches have coordinates: torus, mesh, HyperX and KNS. And the single switch.

use hopweave_model::Diagnostic;

use crate::spec::Spec;
use crate::wiring::Wiring;

/// `8x8x4`
fn sizes(text: &str, most: usize) -> Option<Vec<usize>> {
    let sizes =
        text.split('x').map(|size| size.parse().ok().filter(|size| (1..=most).contains(size)));
    sizes.collect::<Option<Vec<_>>>().filter(|sizes| sizes.len() <= 20)
}

/// Adds a switch with its hosts at each point. The last coordinate counts fastest.
fn points(
    dims: &[usize],
    hosts: usize,
    more_switches: f64,
    cables_each: f64,
) -> Result<Wiring, Diagnostic> {
    let count: f64 = dims.iter().map(|&size| size as f64).product();
    let mut wiring =
        Wiring::sized(count * (1.0 + more_switches), count * hosts as f64, count * cables_each)?;
    for point in 0..count as usize {
        let coordinate = |axis: usize| (point / stride(dims, axis) % dims[axis]).to_string();
        let name = (0..dims.len()).map(coordinate).collect::<Vec<_>>().join("-");
        wiring.add_leaf(format!("switch{name}"), hosts);
    }
    Ok(wiring)
}

fn stride(dims: &[usize], axis: usize) -> usize {
    dims[axis + 1..].iter().product()
}

/// `ahead(coordinate, size)` lists the coordinates that one is cabled on to.
fn product(
    spec: &mut Spec,
    ahead: impl Fn(usize, usize) -> Vec<usize>,
) -> Result<Wiring, Diagnostic> {
    let dims = spec.parsed("dims", "sizes such as 8x8x4", |text| sizes(text, 50_000))?;
    let dims = dims.ok_or_else(|| spec.refuse("dims is missing"))?;
    let hosts = spec.number("hosts", 1..=253)?.unwrap_or(1);
    let fits = |trunks: &Vec<usize>| [1, dims.len()].contains(&trunks.len());
    let trunks = spec.parsed("trunk", "a number of cables, or one for each dimension", |text| {
        sizes(text, 126).filter(fits)
    })?;
    let trunks: Vec<_> = trunks.unwrap_or(vec![1]).into_iter().cycle().take(dims.len()).collect();
    let cables =
        dims.iter().zip(&trunks).map(|(&size, trunk)| ahead(0, size).len() * trunk).sum::<usize>();
    let mut wiring = points(&dims, hosts, 0.0, cables as f64 / 2.0)?;
    for (axis, (&size, &trunk)) in dims.iter().zip(&trunks).enumerate() {
        let stride = stride(&dims, axis);
        for point in 0..wiring.switches.len() {
            let at = point / stride % size;
            for other in ahead(at, size) {
                (0..trunk)
                    .for_each(|_| wiring.connect(point, point - at * stride + other * stride));
            }
        }
    }
    Ok(wiring)
}

pub(crate) fn torus(spec: &mut Spec) -> Result<Wiring, Diagnostic> {
    product(spec, |at, size| Vec::from_iter((at + 1 < size || size > 2).then_some((at + 1) % size)))
}

pub(crate) fn mesh(spec: &mut Spec) -> Result<Wiring, Diagnostic> {
    product(spec, |at, size| Vec::from_iter((at + 1 < size).then_some(at + 1)))
}

pub(crate) fn hyperx(spec: &mut Spec) -> Result<Wiring, Diagnostic> {
    product(spec, |at, size| (at + 1..size).collect())
}

/// `k^n` routers with hosts. Each line of `k` is joined by one crossbar.
pub(crate) fn kns(spec: &mut Spec) -> Result<Wiring, Diagnostic> {
    let k = spec.required("k", 2..=254)?;
    let n = spec.required("n", 1..=16)?;
    let dims = vec![k; n];
    let hosts = spec.number("hosts", 1..=253)?.unwrap_or(1);
    let mut wiring = points(&dims, hosts, n as f64 / k as f64, n as f64)?;
    let routers = wiring.switches.len();
    for axis in 0..n {
        let stride = stride(&dims, axis);
        for (line, first) in
            (0..routers).filter(|point| (point / stride).is_multiple_of(k)).enumerate()
        {
            let crossbar = wiring.add_switch(format!("crossbar{axis}-{line}"), k);
            (0..k).for_each(|step| wiring.connect(first + step * stride, crossbar));
        }
    }
    Ok(wiring)
}

pub(crate) fn switch(spec: &mut Spec) -> Result<Wiring, Diagnostic> {
    points(&[1], spec.required("ports", 1..=254)?, 0.0, 0.0)
}

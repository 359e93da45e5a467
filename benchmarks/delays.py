"""What the search for delays finds in made-up events, and with --fit what the default fit then gains.

python benchmarks/delays.py [--fit] [--seeds N] [CASE...]
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import hawkesdl
from hawkesdl.config.tree import load_config
from hawkesdl.workflows.specifying.problem import specify

FRAMES, FRAME = 20_000, 0.01


def delayed(values, frames):
    return np.append(np.full(frames, values[0]), values[:-frames])


def smooth(rng, memory, size=FRAMES):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=size))


def framed(rng, log_rates, per_frame=0.15, fine=1, **covariates):
    """Events whose log rate is given `fine` times a frame, their states, and the truth's gain over a constant rate."""
    rates = np.exp(log_rates) / np.exp(log_rates).mean()
    counts = rng.poisson(rates * per_frame / fine)
    times = np.sort(np.arange(len(rates)).repeat(counts) + rng.random(counts.sum())) * FRAME / fine
    states = pd.DataFrame({"time": FRAME * np.arange(len(rates) // fine), **covariates})
    return pd.DataFrame({"time": times}), states, np.mean(rates * np.log(rates))


def sharp(rng, frames=3):
    x = rng.normal(size=FRAMES)
    return framed(rng, delayed(x, frames), x=x)


def far(rng):
    return sharp(rng, 150)


def between_frames(rng):
    x = rng.normal(size=FRAMES)
    return framed(rng, delayed(x.repeat(4), 10), fine=4, x=x)


def biphasic(rng, memory=0.0):
    x, lags = smooth(rng, memory), np.arange(16)
    drive = lfilter(np.exp(-((lags - 4) ** 2) / 3) - 0.6 * np.exp(-((lags - 9) ** 2) / 8), 1, x)
    return framed(rng, drive / drive.std(), x=x)


def biphasic_of_smooth(rng):
    return biphasic(rng, 0.8)


def slow_decay(rng):
    ads = 1.0 * (rng.random(FRAMES) < 0.01)
    return framed(rng, lfilter([0.8], [1, -0.98], ads), ads=ads)


def pulses(rng):
    """The states have a row only where they change."""
    events, states, gain = slow_decay(rng)
    return events, states[states["ads"].diff() != 0], gain


def blocks(rng):
    on = rng.integers(0, 2, FRAMES // 100)
    events, _, gain = framed(rng, 2 * delayed(on.repeat(100), 25))
    return events, pd.DataFrame({"time": 100 * FRAME * np.arange(len(on)), "on": on}), gain


def energy(rng):
    x = rng.normal(size=FRAMES)
    return framed(rng, np.log(0.1 + delayed(x, 5) ** 2), x=x)


def one_of_ten(rng):
    x = rng.normal(size=(10, FRAMES))
    return framed(rng, 0.7 * delayed(x[0], 6) + 0.5 * x[1], **{f"x{index}": x[index] for index in range(10)})


def no_effect(rng):
    return framed(rng, np.zeros(FRAMES), x=rng.normal(size=FRAMES))


def no_delay(rng):
    x = smooth(rng, 0.98)
    return framed(rng, x, x=x)


def no_delay_in_a_field(rng):
    x = lfilter([0.1], [1, -0.9], smooth(rng, 0.97))
    return framed(rng, 4 * np.exp(-((x - 0.5) ** 2) / 0.05), x=x)


def no_delay_in_a_product(rng):
    x, y = smooth(rng, 0.95), smooth(rng, 0.9)
    return framed(rng, np.tanh(x * y) + 0.5 * x, x=x, y=y)


def no_delay_in_bursts(rng):
    x = smooth(rng, 0.99)
    return framed(rng, 0.5 * x + smooth(rng, 0.995), x=x)


def no_delay_in_a_cycle(rng):
    phase = 2 * np.pi * np.arange(FRAMES) / 240
    return framed(rng, np.sin(phase - 1), x=np.sin(phase) + 0.5 * smooth(rng, 0.9))


CASES = [sharp, far, between_frames, biphasic, biphasic_of_smooth, slow_decay, pulses, blocks, energy, one_of_ten]
CASES += [no_effect, no_delay, no_delay_in_a_field, no_delay_in_a_product, no_delay_in_bursts, no_delay_in_a_cycle]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--seeds", type=int, default=1)
    options, config = parser.parse_args(), load_config(method="likelihood")
    for case in (case for case in CASES if case.__name__ in (options.cases or [case.__name__])):
        found, seconds = [], 0.0
        for seed in range(options.seeds):
            events, states, best = case(np.random.default_rng(seed))
            dataset, clock = hawkesdl.read_events(events, states=states), time.process_time()
            found.append(specify(dataset, config, int(0.8 * len(dataset))).specification.delays)
            seconds += time.process_time() - clock
        shown = next((delays.describe() for delays in found if delays), "")
        print(f"{case.__name__}: {sum(map(bool, found))}/{len(found)} in {seconds / len(found):.2f} s", shown)
        for search in (True, False) if options.fit else ():
            clock = time.process_time()
            fit = hawkesdl.fit(events, states=states, method="likelihood", overrides={"model.delays": search})
            seconds, scores = time.process_time() - clock, hawkesdl.evaluate(fit).metrics
            gain = scores["log_likelihood_per_event"] - scores["poisson_log_likelihood_per_event"]
            print(f"    model.delays={search}: gains {gain:.3f} of {best:.3f}, in {seconds:.1f} s")


if __name__ == "__main__":
    main()

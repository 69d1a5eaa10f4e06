from shopql.data.metrics import Metrics


def test_times_passed_on_together_count_as_if_each_had_been_observed():
    together, singly = Metrics(), Metrics()
    for times in ([0.5, 0, 2**-10, 60, 0.5, 2**-7], [], [1]):
        together.request_seconds += times
        together.pass_on_request_seconds()
        for seconds in times:
            singly._request_seconds.observe(seconds)

    def samples(metrics):
        [family] = metrics._request_seconds.collect()
        return [each for each in family.samples if not each.name.endswith("_created")]

    assert samples(together) == samples(singly)
    assert together.registry.get_sample_value("shopql_request_seconds_count") == 7

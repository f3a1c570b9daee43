from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

from credibly._core.threads import limit_blas_threads


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_limit_blas_threads_with_unnested_exits_restores_count_at_last_exit():
    with threadpool_limits(2):
        expected = get_blas_thread_counts()
        first, second = limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() <= {1}
        second.__exit__(None, None, None)
        assert get_blas_thread_counts() == expected


def test_limit_blas_threads_last_exit_in_another_thread_restores_count():
    expected = get_blas_thread_counts()
    first, second = limit_blas_threads(), limit_blas_threads()
    with ThreadPoolExecutor(1) as worker, ThreadPoolExecutor(1) as other_worker:
        worker.submit(first.__enter__).result()
        other_worker.submit(second.__enter__).result()
        worker.submit(first.__exit__, None, None, None).result()
        assert get_blas_thread_counts() <= {1}
        other_worker.submit(second.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == expected

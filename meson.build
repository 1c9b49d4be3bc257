project(
  'fastreg',
  'c', 'cython',
  meson_version: '>=1.3',
  default_options: ['c_std=gnu11', 'buildtype=release'],
)

py = import('python').find_installation(pure: false)

# Contracting a*b + c behind our back would break the compensated sums. The other two flags change
# no value; they let loops with comparisons and square roots vectorise.
add_project_arguments(
  meson.get_compiler('c').get_supported_arguments(
    '-ffp-contract=off', '-fno-trapping-math', '-fno-math-errno',
  ),
  language: 'c',
)

install_subdir(
  'src/fastreg',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels', '__pycache__'],
)
subdir('src/fastreg/_kernels')

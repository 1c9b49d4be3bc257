levels = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  levels += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': [
      '-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mfma', '-mprefer-vector-width=512',
    ],
  }
endif

loops = []
foreach level, flags : levels
  loops += static_library(level, 'simd/loops.c', c_args: flags + ['-DTABLE=simd_' + level])
endforeach
simd = static_library('simd', 'simd/select.c', link_with: loops, gnu_symbol_visibility: 'hidden')

checked = get_option('bounds_checks').to_string('True', 'False')
directives = [
  'language_level=3', 'wraparound=False', 'cdivision=True', 'initializedcheck=False',
  'auto_pickle=False', 'autotestdict=False', 'boundscheck=' + checked,
]

modules = [
  'abreast', 'active_set', 'adaptive', 'aligned', 'bands', 'barrier', 'block_descent', 'by_group',
  'cells', 'concave', 'descent', 'draws', 'dual_newton', 'eigen', 'elemental', 'fronts', 'gaps',
  'group_dual', 'images', 'laplacian', 'left_out', 'levels', 'multi_shift', 'optimality', 'passes',
  'piecewise', 'pivoted', 'pointwise', 'rolling', 'rows', 'simplex', 'skinny', 'small', 'squares',
  'structure', 'sweep', 'table_rows', 'tridiagonal', 'wide_passes',
]
foreach module : modules
  py.extension_module(
    module,
    module + '.pyx',
    cython_args: ['-X', ','.join(directives)],
    include_directories: 'simd',
    link_with: simd,
    dependencies: meson.get_compiler('c').find_library('m', required: false),
    install: true,
    subdir: 'fastreg/_kernels',
  )
  py.install_sources(module + '.pyi', subdir: 'fastreg/_kernels')
endforeach
py.install_sources('__init__.py', subdir: 'fastreg/_kernels')

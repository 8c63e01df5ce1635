package quantize

import (
	"context"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/engine"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

// matrix is a row-major matrix.
type matrix struct {
	rows, columns int
	values        []float32
}

func newMatrix(rows, columns int) matrix { return matrix{rows, columns, make([]float32, rows*columns)} }

func (m matrix) row(i int) []float32 { return m.values[i*m.columns : (i+1)*m.columns] }

// slice returns count rows from start on, sharing their memory.
func (m matrix) slice(start, count int) matrix {
	return matrix{count, m.columns, m.values[start*m.columns : (start+count)*m.columns]}
}

func (m matrix) transposed() matrix {
	t := newMatrix(m.columns, m.rows)
	for i, x := range m.values {
		t.values[i%m.columns*m.rows+i/m.columns] = x
	}
	return t
}

func (m matrix) subtract(other matrix) {
	for i, x := range other.values {
		m.values[i] -= x
	}
}

func (m matrix) tensor() *tensor.Tensor { return tensor.Of(m.values, m.rows, m.columns) }

// algebra multiplies matrices on the engine. After a failure its results are zeros, and err says why.
type algebra struct {
	ctx      context.Context
	products map[productShape]*engine.Instance
	err      error
}

type productShape struct {
	rows, inner, columns int
	transposed           bool
}

func newAlgebra(ctx context.Context) *algebra {
	return &algebra{ctx: ctx, products: map[productShape]*engine.Instance{}}
}

// mul returns x × y.
func (a *algebra) mul(x, y matrix) matrix {
	return a.product(productShape{x.rows, x.columns, y.columns, false}, x, y)
}

// mulTransposed returns x × yᵀ.
func (a *algebra) mulTransposed(x, y matrix) matrix {
	return a.product(productShape{x.rows, x.columns, y.rows, true}, x, y)
}

func (a *algebra) product(shape productShape, x, y matrix) matrix {
	result, inputs := newMatrix(shape.rows, shape.columns), []*tensor.Tensor{x.tensor(), y.tensor()}
	if a.err == nil && a.products[shape] == nil {
		a.products[shape], a.err = compileProduct(a.ctx, inputs, shape.transposed)
	}
	if a.err == nil {
		a.err = a.products[shape].Run(a.ctx, inputs, []*tensor.Tensor{result.tensor()})
	}
	return result
}

func compileProduct(ctx context.Context, inputs []*tensor.Tensor, transposed bool) (*engine.Instance, error) {
	c := lower.New()
	x, y := core.Input(tensor.Float32, inputs[0].Shape()), core.Input(tensor.Float32, inputs[1].Shape())
	var product *ir.Value
	if err := c.Try(func() { product = c.MatMul(x, y, transposed, core.Product{}) }); err != nil {
		return nil, err
	}
	p, err := engine.Compile([]*ir.Value{x, y}, []*ir.Value{product}, engine.Options{Threads: threads(ctx), Brief: true})
	if err != nil {
		return nil, err
	}
	return p.NewInstance(), nil
}

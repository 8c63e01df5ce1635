package kernel

import (
	"slices"

	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// program is an expression in the order of its instructions, with numbered registers. Number 0 starts with the kernel's sum.
type program struct {
	graph        *expr.Graph
	instructions []instruction
	home         []int // each node's register, or lazy
	registers    int   // for each vector in flight
	shared       int   // for lazy operands, whatever the number of vectors
}

// lazy marks a constant or a float load that stays in memory until an instruction needs it.
const lazy = -1

type instruction struct {
	node  expr.Ref
	store *expr.Store
	// victim is the register that holds the operand which a narrowing store or a lookup destroys.
	victim int
}

// scheduler builds a program, depth first so that few values are live.
type scheduler struct {
	program
	operands []Operand
	uses     []int
	done     []bool
	busy     []bool
}

// schedule orders what the graph's stores and the given results need.
func schedule(graph *expr.Graph, operands []Operand, results ...expr.Ref) *program {
	n := len(graph.Nodes)
	s := &scheduler{program: program{graph: graph, home: make([]int, n)}, operands: operands, uses: make([]int, n), done: make([]bool, n), busy: []bool{false}}
	for _, store := range graph.Stores {
		s.use(store.Value)
	}
	for _, result := range results {
		s.use(result)
	}
	for i, node := range graph.Nodes {
		if node.Kind == expr.Sum && s.uses[i] > 0 {
			s.busy[0], s.done[i] = true, true
		}
	}
	for i := range graph.Stores {
		store := &graph.Stores[i]
		if s.visit(store.Value); store.Table != nil {
			s.shared = max(s.shared, 1)
		}
		in := instruction{node: store.Value, store: store, victim: s.home[store.Value]}
		if narrow(operands[store.Access.Operand].Type) || in.victim == lazy {
			in.victim = s.sacrifice(store.Value)
			s.busy[in.victim] = false
		} else {
			s.consume(store.Value)
		}
		s.instructions = append(s.instructions, in)
	}
	for _, result := range results {
		s.visit(result)
	}
	s.registers = len(s.busy)
	return &s.program
}

func narrow(t tensor.DType) bool { return t.Size() == 1 || t.Size() == 2 }

func (s *scheduler) use(x expr.Ref) {
	if s.uses[x]++; s.uses[x] == 1 {
		for _, input := range s.graph.Nodes[x].Inputs() {
			s.use(input)
		}
	}
}

func (s *scheduler) allocate() int {
	register := slices.Index(s.busy, false)
	if register < 0 {
		register, s.busy = len(s.busy), append(s.busy, false)
	}
	s.busy[register] = true
	return register
}

// consume counts one use of x, and reports whether that freed its register.
func (s *scheduler) consume(x expr.Ref) bool {
	if s.uses[x]--; s.uses[x] > 0 || s.home[x] == lazy {
		return false
	}
	s.busy[s.home[x]] = false
	return true
}

// sacrifice returns a busy register for a copy of x that may be destroyed: x's own, at its last use.
func (s *scheduler) sacrifice(x expr.Ref) int {
	if !s.consume(x) {
		return s.allocate()
	}
	s.busy[s.home[x]] = true
	return s.home[x]
}

func (s *scheduler) visit(x expr.Ref) {
	if s.done[x] {
		return
	}
	s.done[x] = true
	node := &s.graph.Nodes[x]
	if node.Kind == expr.Const || node.Kind == expr.Load && s.uses[x] == 1 && !narrow(s.operands[node.Access.Operand].Type) {
		s.home[x] = lazy
		return
	}
	for _, input := range node.Inputs() {
		s.visit(input)
	}
	in := instruction{node: x}
	if node.Kind == expr.Lookup {
		in.victim = s.sacrifice(node.Args[0])
		s.home[x] = s.allocate()
		s.busy[in.victim] = false
	} else {
		s.home[x] = s.destination(node.Inputs())
	}
	s.instructions = append(s.instructions, in)
}

// destination prefers the register of an input that dies here, which saves a move.
func (s *scheduler) destination(inputs []expr.Ref) int {
	register, lazies := -1, 0
	for _, input := range inputs {
		if s.home[input] == lazy {
			lazies++
		}
		if s.consume(input) && register != 0 {
			register = s.home[input]
		}
	}
	s.shared = max(s.shared, lazies)
	if register < 0 {
		return s.allocate()
	}
	s.busy[register] = true
	return register
}

// spare returns the registers that the program needs beside a tile's sums.
func (p *program) spare() int { return p.registers - 1 + p.shared }

// inFlight is how many vectors go through a program together: enough to hide latency, and to fill a vector with bytes.
const inFlight = 4

// finish runs an epilogue over a tile, and frees the sums.
func (g *generator) finish(p *program, slots []slot, sums []isa.Vec) {
	for len(slots) > 0 {
		n := g.run(p, slots, sums)
		g.release(sums[:n]...)
		slots, sums = slots[n:], sums[n:]
	}
}

// run emits the program for as many of the first slots as the free registers allow, and returns their number.
func (g *generator) run(p *program, slots []slot, sums []isa.Vec) int {
	n := min(len(slots), inFlight)
	if p.registers > 1 {
		n = max(1, min(n, (len(g.free)-p.shared)/(p.registers-1)))
	}
	borrowed := g.takeMany(p.shared + n*(p.registers-1))
	e := emitter{generator: g, program: p, slots: slots[:n], sums: sums, temporaries: borrowed[:p.shared], own: borrowed[p.shared:]}
	for _, in := range p.instructions {
		e.loaded = [4]isa.Src{}
		if in.store != nil {
			e.store(in)
			continue
		}
		for i := range n {
			e.compute(in, i)
		}
	}
	g.release(borrowed...)
	return n
}

// emitter writes one program for a few slots, an instruction at a time.
type emitter struct {
	*generator
	*program
	slots                  []slot
	sums, own, temporaries []isa.Vec
	loaded                 [4]isa.Src // what each temporary holds, for the instruction at hand
	next                   int        // the temporary for its next lazy operand
}

func (e *emitter) register(number, i int) isa.Vec {
	if number == 0 {
		return e.sums[i]
	}
	return e.own[(number-1)*len(e.slots)+i]
}

// place returns where a node's value is, and whether an instruction can read it there.
func (e *emitter) place(x expr.Ref, i int) (isa.Src, bool) {
	if e.home[x] != lazy {
		return e.register(e.home[x], i).Src(), true
	}
	if node := &e.graph.Nodes[x]; node.Kind == expr.Const {
		return isa.Src{Place: isa.Immediate, Bits: node.Bits}, true
	}
	return e.memory(e.graph.Nodes[x].Access, e.slots[i])
}

func (g *generator) memory(at expr.Access, s slot) (src isa.Src, whole bool) {
	m := g.mem(at.Operand, s).Plus(at.Offset)
	if g.stride(at.Operand, g.LaneAxis()) == 0 && g.Operands[at.Operand].Type != tensor.Invalid {
		return isa.Src{Place: isa.Splat, Mem: m}, true
	}
	return m.Src(), s.lanes == g.lanes
}

func (g *generator) load(dst isa.Vec, at expr.Access, s slot) {
	t := g.Operands[at.Operand].Type
	switch src, whole := g.memory(at, s); {
	case narrow(t) && src.Place == isa.Splat:
		g.LoadSplat(dst, src.Mem, t)
	case narrow(t):
		g.Load(dst, src.Mem, t, s.lanes)
	case whole:
		g.Move(dst, src)
	default:
		g.LoadBytes(dst, src.Mem, s.lanes*max(t.Size(), 1))
	}
}

func (e *emitter) copyTo(dst isa.Vec, x expr.Ref, i int) {
	if src, whole := e.place(x, i); whole {
		e.Move(dst, src)
	} else {
		e.load(dst, e.graph.Nodes[x].Access, e.slots[i])
	}
}

// source returns a node as an operand, loading it into a temporary if it must be in a register.
func (e *emitter) source(x expr.Ref, i int, inRegister bool) isa.Src {
	src, whole := e.place(x, i)
	if src.Place == isa.InRegister {
		return src
	}
	number := e.next
	if e.next++; whole && !inRegister {
		return src
	}
	if e.loaded[number] != src || !whole {
		e.copyTo(e.temporaries[number], x, i)
		e.loaded[number] = src
	}
	return e.temporaries[number].Src()
}

var commutative = [...]bool{isa.Add: true, isa.Mul: true, isa.Max: true, isa.Min: true, isa.And: true, isa.Or: true, isa.Xor: true}

func (e *emitter) compute(in instruction, i int) {
	node, dst := &e.graph.Nodes[in.node], e.register(e.home[in.node], i)
	args := node.Args
	if (node.Kind == expr.MulAdd || node.Kind == expr.Binary && commutative[node.Op]) && e.home[args[0]] == lazy {
		args[0], args[1] = args[1], args[0]
	}
	e.next = 0
	vec := func(arg int) isa.Vec { return e.source(args[arg], i, true).Vec }
	src := func(arg int) isa.Src { return e.source(args[arg], i, false) }
	switch node.Kind {
	case expr.Load:
		e.load(dst, node.Access, e.slots[i])
	case expr.LaneNumber:
		e.Move(dst, e.laneNumbers())
	case expr.Unary:
		e.Unary(node.Op, dst, vec(0))
	case expr.Binary:
		e.Binary(node.Op, dst, vec(0), src(1))
	case expr.MulAdd:
		x, y := vec(0), src(1)
		e.MulAdd(dst, x, y, e.source(args[2], i, y.Place != isa.InRegister))
	case expr.Select:
		e.Select(node.Op, dst, vec(0), src(1), vec(2), vec(3))
	case expr.Lookup:
		e.copyTo(e.register(in.victim, i), args[0], i)
		e.Lookup(dst, e.register(in.victim, i), *node.Table)
	}
}

func (e *emitter) store(in instruction) {
	at := in.store.Access
	t := e.Operands[at.Operand].Type
	vectors := &e.stored
	for i, s := range e.slots {
		vectors[i] = isa.Stored{Vec: e.register(in.victim, i), Mem: e.mem(at.Operand, s).Plus(at.Offset), Lanes: s.lanes}
		if e.copyTo(vectors[i].Vec, in.node, i); !narrow(t) {
			e.StoreBytes(vectors[i].Mem, vectors[i].Vec, s.lanes*max(t.Size(), 1))
		}
	}
	if narrow(t) {
		to := isa.Narrowing{Type: t, Flip: in.store.Flip, Table: in.store.Table}
		if to.Table != nil {
			to.Spare = e.temporaries[0]
		}
		e.Store(vectors[:len(e.slots)], to)
	}
}

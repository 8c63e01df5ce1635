package engine

import (
	"slices"
	"sync"
	"weak"

	"github.com/quern-ml/quern/internal/kernel/native"
)

// Shelf lets the programs for one model's different input shapes use one copy of its packed weights.
// It keeps none of them alive. The zero Shelf is empty, and it is safe for concurrent use.
type Shelf struct {
	mutex  sync.Mutex
	stocks []weak.Pointer[stock]
}

// stock is the weights that one program packed.
type stock struct {
	*native.Memory
	panels map[string]*panels
}

// panels is one product's packed weights.
type panels struct {
	// packing keeps alive the constants whose addresses are in the key.
	packing
	view
}

// find returns packed weights and their stock, or nil.
func (s *Shelf) find(key string) (*panels, *stock) {
	if s == nil {
		return nil, nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, pointer := range s.stocks {
		if st := pointer.Value(); st != nil && st.panels[key] != nil {
			return st.panels[key], st
		}
	}
	return nil, nil
}

func (s *Shelf) add(st *stock) {
	if s == nil || len(st.panels) == 0 {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.stocks = append(slices.DeleteFunc(s.stocks, func(p weak.Pointer[stock]) bool { return p.Value() == nil }), weak.Make(st))
}
